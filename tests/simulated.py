"""A second device for a machine that has none. As on a GPU, mixing it with the CPU raises an error.

Importing this changes torch for good, so it is only imported in a process of its own.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from minicontrolar.common import devices


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


_setup_privateuseone_for_python_backend("sim", Backend())
DEVICE, aten = torch.device("sim", 0), torch.ops.aten
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
DEPEND_ON_VALUES = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten._unique2, aten.bincount}
waits = []  # each operation for which a program must wait until the device has caught up


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        outer = cls._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        outer.inner = inner
        return outer

    def __repr__(self):
        return f"sim {self.inner}"

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def new_tensor(self, values):
        return torch.tensor(values, dtype=self.dtype).to(DEVICE)

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, *args, **kwargs or {})


def run(op, *args, **kwargs):
    name, leaves = op.overloadpacket, tree_leaves((args, kwargs))
    indices = args[1] if name in TAKE_CPU_INDICES and isinstance(args[0], OnDevice) else ()
    strays = [
        x for x in leaves if torch.is_tensor(x) and x.is_cpu and x.ndim and not any(x is i for i in indices)
    ]
    if strays and name is not aten.copy_:
        raise RuntimeError(f"{op} got tensors on two devices")
    leaving = str(kwargs.get("device")) == "cpu" or (name is aten.copy_ and args[0].is_cpu)
    if (
        leaving
        or name in DEPEND_ON_VALUES
        or any(isinstance(i, OnDevice) and i.dtype == torch.bool for i in indices)
    ):
        waits.append(str(op))

    outers = {id(x.inner): x for x in leaves if isinstance(x, OnDevice)}
    args, kwargs = tree_map(lambda x: x.inner if isinstance(x, OnDevice) else x, (args, kwargs))
    result = op(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))

    def wrap(x):
        if not torch.is_tensor(x) or leaving:
            return x
        if op._schema.is_mutable and id(x) in outers and outers[id(x)].shape == x.shape:
            return outers[id(x)]
        with torch.inference_mode(x.is_inference()):
            return OnDevice(x)

    return tree_map(wrap, result)


library, fallback = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
fallback.fallback(run, "PrivateUse1")  # for the operations that make a tensor from nothing
for maker in (
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.eye.default,
    aten.linspace.default,
):
    library.impl(maker, lambda *args, op=maker, **kwargs: run(op, *args, **kwargs), "PrivateUse1")
library.impl(aten.copy_.default, lambda *args: run(aten.copy_.default, *args), "PrivateUse1")


class Generator(torch.Generator):
    def __new__(cls, device=None):
        return super().__new__(cls)


torch.Generator = Generator
torch.accelerator.synchronize = lambda device: waits.append("synchronize")
devices.best_device = lambda: "sim"

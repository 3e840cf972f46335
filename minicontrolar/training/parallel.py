"""Training on several processes under `torchrun`. Without it, every function here does nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..common.devices import pick_device
from ..common.errors import InputError

Loss = Callable[[list[Tensor], np.random.Generator], Tensor]


def active() -> bool:
    return dist.is_available() and dist.is_initialized()


def is_first() -> bool:
    """Also before and after the processes are joined."""
    return os.environ.get("RANK", "0") == "0"


def rank() -> int:
    """Process 0 is the only one that writes files."""
    return dist.get_rank() if active() else 0


@contextmanager
def joined(name: str | torch.device | None) -> Iterator[torch.device]:
    """Meet the other processes, if there are any, and give this one its device."""
    device = pick_device(name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or active():
        yield device
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")  # Apple's GPU cannot be shared
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


class AsModule(nn.Module):
    def __init__(self, networks: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.networks, self.loss = networks, loss

    def forward(self, batch: list[Tensor], rng: np.random.Generator) -> Tensor:
        return self.loss(batch, rng)


def averaged(networks: nn.Module, loss: Loss) -> Loss:
    """The same loss, but its backward pass averages the gradients of all processes."""
    if not active():
        return loss
    # A batch in which every control is dropped leaves the encoder unused.
    return nn.parallel.DistributedDataParallel(AsModule(networks, loss), find_unused_parameters=True)


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if active() else ():
        dist.broadcast(tensor.detach(), 0)


def value_of_first(value: float, device: torch.device) -> float:
    """Clocks differ, and all processes must stop at the same step."""
    if not active():
        return value
    copy_from_first([shared := torch.tensor(value, dtype=torch.float64, device=device)])
    return shared.item()


def check_same_step(step: int, device: torch.device) -> None:
    if active():
        dist.all_reduce(ends := torch.tensor([step, -step], device=device), dist.ReduceOp.MAX)
        if ends.sum():
            raise InputError("The processes found different checkpoints. Put --out on a disk that all share.")

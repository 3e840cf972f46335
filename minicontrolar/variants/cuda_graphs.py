"""CUDA graphs: record the kernels of `Generator.forward` for each pass once, then replay them with one call.

A graph holds addresses, not values. So inputs are copied into fixed tensors, and changed weights are seen.
It holds no Python either. So a model with hooks is never recorded, and an edited one is recorded again.
"""

import copy
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..backbones.transformer import Transformer
from ..model import Conditioning, Generator

SHAPES_KEPT = 4  # for each model; a recording holds its KV cache
MOST_PASSES = 2304  # a longer recording would take more memory than the cache itself


def can_capture(model: Generator) -> bool:
    return model.backbone.norm.weight.is_cuda if isinstance(model.backbone, Transformer) else False


def has_hooks(model: nn.Module) -> bool:
    everywhere = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
    return bool(everywhere) or any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())


def each_pass(model: Generator, tokens: Tensor, cond: Conditioning) -> Iterator[Tensor]:
    cache = model.new_cache(cond)
    for slots in cond.plan.passes():
        yield model(tokens, cond, slots, cache)


def outline(value: Any) -> Hashable:
    """Of a call's argument: a tensor's shape, and any other's value."""
    if isinstance(value, Tensor):
        return value.shape, value.dtype
    return tuple(map(outline, value)) if isinstance(value, list | tuple) else repr(value)


class Trace(TorchFunctionMode):
    """Lists each torch call with its shapes and constants, so that an edit to any code shows."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Hashable] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((function.__name__, outline(args), outline([*(kwargs or {}).items()])))
        return function(*args, **kwargs or {})


def signature(model: Generator, tokens: Tensor, cond: Conditioning) -> Hashable:
    """All that a recording depends on: the grid, the weights' addresses, and what the code does."""
    with Trace() as trace:
        next(each_pass(model, tokens, cond))  # the other passes run the same code
    addresses = [weight.data_ptr() for weight in model.parameters()]
    order = torch.cat([cond.plan.cells, cond.plan.parents.flatten(), cond.plan.positions.flatten()])
    return cond.plan.grid, *addresses, *trace.calls, order.cpu().numpy().tobytes()


def capture(passes: Iterator[Tensor], count: int, device: torch.device) -> list[tuple[Callable, Tensor]]:
    """For each pass: the call that replays it, and the tensor that then holds its result."""
    recorded, stream, pool = [], torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        for dtype in (torch.float32, torch.bfloat16):  # cuBLAS sets itself up on a stream's first product
            torch.mm(*torch.ones(2, 8, 8, device=device, dtype=dtype))
        for _ in range(count):
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                recorded.append((graph.replay, next(passes)))
            finally:
                graph.capture_end()
    torch.cuda.synchronize(device)
    return recorded


def inputs(cond: Conditioning) -> list[Tensor]:
    return [value for value in vars(cond).values() if isinstance(value, Tensor)]


class Recording:
    def __init__(self, model: Generator, tokens: Tensor, cond: Conditioning) -> None:
        self.tokens, self.cond = tokens.clone(), copy.deepcopy(cond)
        self.logits: Tensor | None = None
        self.passes = capture(self.record(model), len(cond.plan.passes()), tokens.device)

    def record(self, model: Generator) -> Iterator[Tensor]:
        """The passes share one tensor for their logits, which would otherwise outweigh the cache."""
        widest = max(slots.stop - slots.start for slots in self.cond.plan.passes())
        for logits in each_pass(model, self.tokens, self.cond):
            if self.logits is None:
                self.logits = logits.new_empty(len(logits), widest, logits.shape[2])
            yield self.logits[:, : logits.shape[1]].copy_(logits)

    def replay(self, tokens: Tensor, cond: Conditioning, step: int) -> Tensor:
        for fixed, new in zip(inputs(self.cond), inputs(cond), strict=True) if step == 0 else ():
            fixed.copy_(new)
        self.tokens.copy_(tokens)
        replay, logits = self.passes[step]
        replay()
        return logits


# A signature that has been seen once maps to True, and one that could not be recorded to False.
RECORDINGS: WeakKeyDictionary[Generator, dict[Hashable, Recording | bool]] = WeakKeyDictionary()


class Replaying:
    """Wraps a generator for one call of `sample`. Recording is dear, so it waits for a second such call."""

    def __init__(self, model: Generator) -> None:
        self.model, self.no_prompt, self.condition = model, model.no_prompt, model.condition
        self.key: Hashable = None
        self.entry: Recording | bool | None = None

    def new_cache(self, cond: Conditioning) -> Any:
        tokens = cond.plan.cells.new_zeros(len(cond.prompt), len(cond.plan.cells))
        self.key = signature(self.model, tokens, cond)
        # Taken out while in use, so that two threads never share one.
        self.entry = RECORDINGS.setdefault(self.model, {}).pop(self.key, None)
        if self.entry is True:
            try:
                self.entry = len(cond.plan.passes()) <= MOST_PASSES and Recording(self.model, tokens, cond)
            except RuntimeError as error:
                warnings.warn(f"Decoding without a CUDA graph, as its capture failed: {error}", stacklevel=2)
                self.entry = False
        return None if isinstance(self.entry, Recording) else self.model.new_cache(cond)

    def __call__(self, tokens: Tensor, cond: Conditioning, slots: slice, cache: Any) -> Tensor:
        if isinstance(self.entry, Recording):
            return self.entry.replay(tokens, cond, step=int(cond.plan.steps[slots.start]))
        return self.model(tokens, cond, slots, cache)


@contextmanager
def with_graphs(model: Generator) -> Iterator[Any]:
    """What to pass to `sample` in place of `model`."""
    if not can_capture(model) or has_hooks(model):
        yield model
        return
    yield (wrapped := Replaying(model))
    recordings = RECORDINGS[model]
    recordings[wrapped.key] = True if wrapped.entry is None else wrapped.entry
    for old in list(recordings)[:-SHAPES_KEPT]:
        recordings.pop(old, None)

"""CUDA graphs: record the kernels of each decoding pass once, then replay them with one call.

A graph holds addresses, not values. So inputs are copied into fixed tensors, and changed weights are seen.
Each pass has its own graph, and thus attends only to the filled part of the cache.
"""

import copy
import warnings
from collections.abc import Callable, Hashable, Iterator
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..model import Conditioning, Generator
from .lean import eager_passes, is_plain

SHAPES_KEPT = 4  # for each model; a recording holds its KV cache
MOST_PASSES = 2304  # a longer recording would take more memory than the cache itself


def can_capture(model: Generator, tokens: Tensor) -> bool:
    return tokens.is_cuda and is_plain(model.backbone)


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


def inputs(given: Conditioning) -> list[Tensor]:
    return [value for value in vars(given).values() if isinstance(value, Tensor)]


class Recording:
    def __init__(self, model: Generator, given: Conditioning, tokens: Tensor, dtype: torch.dtype) -> None:
        self.given, self.tokens = copy.deepcopy(given), tokens.clone()
        passes = eager_passes(model, self.given, self.tokens, dtype)
        self.passes = capture(passes, len(given.plan.passes()), tokens.device)

    def replay(self, given: Conditioning, tokens: Tensor) -> Iterator[Tensor]:
        for fixed, new in zip(inputs(self.given), inputs(given), strict=True):
            fixed.copy_(new)
        for replay, result in self.passes:
            self.tokens.copy_(tokens)
            replay()
            yield result


# A shape that has been seen once maps to True, and one that could not be recorded to False.
RECORDINGS: WeakKeyDictionary[Generator, dict[Hashable, Recording | bool]] = WeakKeyDictionary()


def replayed_passes(
    model: Generator, given: Conditioning, tokens: Tensor, dtype: torch.dtype
) -> Iterator[Tensor]:
    """Recording costs more than one eager run, so a shape is recorded when it comes a second time."""
    known = RECORDINGS.setdefault(model, {})
    shape = (
        given.plan.grid,
        *(x.shape for x in inputs(given)),
        dtype,
        *(weight.data_ptr() for weight in model.parameters()),
    )
    entry = known.pop(shape, None)  # taken out while in use, so that two threads never share one
    if entry is True:
        try:
            entry = len(given.plan.passes()) <= MOST_PASSES and Recording(model, given, tokens, dtype)
        except RuntimeError as error:
            warnings.warn(f"Decoding without a CUDA graph, as its capture failed: {error}", stacklevel=2)
            entry = False
    if isinstance(entry, Recording):
        yield from entry.replay(given, tokens)
    else:
        yield from eager_passes(model, given, tokens, dtype)
    known[shape] = True if entry is None else entry
    for old in list(known)[:-SHAPES_KEPT]:
        known.pop(old, None)

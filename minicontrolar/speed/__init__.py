"""Speed tricks for decoding. They change results only by rounding, so you can skip them when reading."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..model import Conditioning, Generator
from . import graphs
from .lean import eager_passes, product

__all__ = ["fast_passes", "product"]


def fast_passes(
    model: Generator, given: Conditioning, tokens: Tensor, dtype: torch.dtype = torch.float32
) -> Iterator[Tensor]:
    """`model.features` for each pass in turn. The caller writes each pass's tokens into `tokens`."""
    run = graphs.replayed_passes if graphs.can_capture(model, tokens) else eager_passes
    return run(model, given, tokens, dtype)

"""Speed tricks for decoding. They change results only by rounding, so you can skip them when reading."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..model import Conditioning, Generator
from . import graphs
from .lean import eager_passes, product

__all__ = ["fast_passes", "kept_code_table", "product"]

CODE_TABLES: WeakKeyDictionary[Generator, tuple[Tensor, Tensor]] = WeakKeyDictionary()


def kept_code_table(model: Generator) -> Tensor | None:
    """`model.code_table()`, made again only if a number that it depends on has changed."""
    if not isinstance(model, Generator):  # a released model's table is stored
        return None
    source = torch.cat([weight.flatten() for weight in (model.codebook, *model.code_features.parameters())])
    kept = CODE_TABLES.get(model)
    if kept is None or kept[0].device != source.device or not kept[0].equal(source):
        kept = CODE_TABLES[model] = source, model.code_table()
    return kept[1]


def fast_passes(
    model: Generator, given: Conditioning, tokens: Tensor, dtype: torch.dtype = torch.float32
) -> Iterator[Tensor]:
    """`model.features` for each pass in turn. The caller writes each pass's tokens into `tokens`."""
    run = graphs.replayed_passes if graphs.can_capture(model, tokens) else eager_passes
    return run(model, given, tokens, dtype)

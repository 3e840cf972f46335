"""Choosing the quickest way to decode. Each way calls the model's own `forward`."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from torch import Tensor

from ..backbones.attention import KVCache
from ..backbones.mamba import Mamba
from ..backbones.transformer import Transformer
from ..common.settings import Sampling
from ..model import Generator
from ..sampling import sample
from .cuda_graphs import with_graphs
from .fast_linear import prepacked
from .jacobi import jacobi_sample

RECENT = 512  # slots: four steps or more of the largest picture
WORTH_PACKING = 100  # tokens: packing takes as long as about ten passes


class RecentCache(KVCache):
    """Shows attention only the latest slots, so that time grows with the area and not with its square."""

    def __init__(self, capacity: int, recent: int) -> None:
        super().__init__(capacity)
        self.recent = recent

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = super().extend(keys, values)
        return keys[:, :, -self.recent :], values[:, :, -self.recent :]


def fast_sample(
    model: Generator,
    labels: Tensor,
    control: Tensor | None,
    grid: tuple[int, int],
    seeds: Sequence[int],
    settings: Sampling,
    known: Tensor | None = None,
    trained_tokens: int = 0,
) -> Tensor:
    """As `sampling.sample`. `trained_tokens` is the most in one training picture."""
    inputs = labels, control, grid, seeds, settings
    n, recent = grid[0] * grid[1], max(RECENT, trained_tokens // 2)
    may_guess = model.config.order == "raster" and type(model.backbone) in (Transformer, Mamba)
    if may_guess and known is None and labels.is_cpu:  # a GPU would wait for each check
        with prepacked(model) if n >= WORTH_PACKING else nullcontext():
            return jacobi_sample(model, *inputs)
    if type(model.backbone) is not Transformer:
        return sample(model, *inputs, known)
    # More slots than were usual in training mislead the model. But a prefix or a first slot's prompt stays.
    may_forget = model.config.order == "wavefront" and model.config.prompt_everywhere
    if may_forget and max(recent, trained_tokens) < n == model.fusion.sequence_length(n):
        forgetful: Any = copy.copy(model)  # it shares the layers
        forgetful.new_cache = lambda cond: [RecentCache(n, recent) for _ in model.backbone.blocks]
        return sample(forgetful, *inputs, known)
    with with_graphs(model) as recorded:
        return sample(recorded, *inputs, known)

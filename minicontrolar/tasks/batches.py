"""Batches as tensors on the device: made afresh, or prepared once and then drawn from a pool."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..datasets.base import Dataset, Example
from ..images import Size

Prepare = Callable[[Sequence[Example], np.random.Generator], Sequence[Tensor]]


class Batches:
    """A GPU trains faster than the CPU can crop and render, so it needs a `pool` for each size."""

    def __init__(self, data: Dataset, prepare: Prepare, pool: int = 0) -> None:
        self.data, self.prepare, self.pool = data, prepare, pool
        self.kept: dict[tuple[Size, int], Sequence[Tensor]] = {}

    def draw(self, count: int, size: Size, rng: np.random.Generator) -> Sequence[Tensor]:
        if not self.pool:
            return self.prepare(self.data.batch(count, size, rng), rng)
        picks = [self.entry(size, number) for number in rng.integers(self.pool, size=count).tolist()]
        return [torch.cat(parts) for parts in zip(*picks)]

    def entry(self, size: Size, number: int) -> Sequence[Tensor]:
        if (size, number) not in self.kept:
            rng = np.random.default_rng([*size, number])  # the same entry, whenever it is first needed
            self.kept[size, number] = self.prepare(self.data.batch(1, size, rng), rng)
        return self.kept[size, number]

"""What the loop needs of a thing to learn. A batch goes through `shape`, `load`, `encode` and `loss`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..common.devices import pick_device
from ..common.images import Size
from ..datasets.base import Dataset, Example


class Task(ABC):
    name: str
    networks: nn.Module  # everything that learns
    optimizers: list[torch.optim.Optimizer]
    settings: dict[str, Any]  # a run resumes only if these are unchanged
    edited: Sequence[Tensor] = ()  # weights that `loss` changes directly, which torchrun must then copy

    def __init__(self, data: Dataset, side: int, device: torch.device | None) -> None:
        self.data, self.device = data, pick_device(device)
        self.held_out = data.examples(data.held_out[:64], (side, side))
        self.pool: dict[tuple[Size, int], list[Tensor]] = {}  # encoded pictures, by size and number

    @abstractmethod
    def shape(self, rng: np.random.Generator) -> tuple[int, Size, int]:
        """The next batch: how many pictures, at what size, and from how large a pool. 0 is no pool."""

    @abstractmethod
    def load(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Tensor]:
        """The CPU's share, which may run in a worker process. Without `rng`, nothing is left to chance."""

    def encode(self, batch: list[Tensor]) -> list[Tensor]:
        """The share of networks that do not learn here, on the device."""
        return batch

    @abstractmethod
    def loss(self, batch: list[Tensor], rng: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def held_out_loss(self) -> float: ...

    @abstractmethod
    def samples(self) -> Image.Image: ...

    @torch.no_grad()
    def on_device(self, loaded: list[Tensor]) -> list[Tensor]:
        return self.encode([part.to(self.device) for part in loaded])

    def held_out_batch(self) -> list[Tensor]:
        return self.on_device(self.load(self.held_out, None))

"""What every data set offers, and the random sizes that batches are drawn at."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..controls import extract_control
from ..images import Size


@dataclass(frozen=True)
class Example:
    image: Image.Image
    label: int  # an index into the data set's classes

    def control(self, kind: str) -> Image.Image:
        return extract_control(self.image, kind)


class Dataset(ABC):
    classes: list[str]
    train: Sequence[int]  # the indices to learn from
    held_out: Sequence[int]  # the indices to score on; any leading part of either is a fair sample
    fingerprint: str  # changes when the data does, so that a run cannot resume on other data
    skipped: Sequence[str] = ()  # why each unreadable file was left out
    seg_labels: int = 0  # how many labels its masks use

    @abstractmethod
    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        """One picture at exactly `size`. With `rng`, it may be cropped and mirrored at random."""

    def examples(self, indices: Sequence[int], size: Size) -> list[Example]:
        return [self.example(index, size) for index in indices]

    def batch(self, count: int, size: Size, rng: np.random.Generator) -> list[Example]:
        return [self.example(self.train[i], size, rng) for i in rng.integers(len(self.train), size=count)]


def random_size(rng: np.random.Generator, sides: tuple[int, int], multiple: int) -> Size:
    """Width and height, each drawn from `sides`. Small ones come more often, as attention is quadratic."""
    choices = np.arange(sides[0], sides[1] + 1, multiple)
    chances = 1.0 / choices**1.5
    width, height = rng.choice(choices, 2, p=chances / chances.sum())
    return int(width), int(height)

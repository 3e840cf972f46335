"""What every data set offers, and the random sizes that batches are drawn at."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..common.errors import InputError
from ..common.images import Size
from ..common.layouts import Graph, Layout
from ..common.prompts import split_words
from ..controls import extract_control


@dataclass(frozen=True)
class Example:
    image: Image.Image
    label: int  # an index into the data set's classes
    caption: str

    def control(self, kind: str) -> Image.Image:
        return extract_control(self.image, kind)

    def layout(self) -> Layout:
        return []

    def graph(self, rng: np.random.Generator | None = None) -> Graph:
        return []


class Dataset(ABC):
    classes: list[str]
    train: Sequence[int]  # the indices to learn from
    held_out: Sequence[int]  # the indices to score on; any leading part of either is a fair sample
    fingerprint: str  # changes when the data does, so that a run cannot resume on other data
    skipped: list[str]  # why each unreadable file was left out
    notes: Sequence[str] = ()  # what else its owner should know
    seg_labels: int = 0  # how many labels its masks use
    palette: Sequence[Sequence[int]] = ()  # the colour of each label, if its masks are in colour
    captioned: bool = False  # its pictures have captions and not just classes
    needs_network: bool = False  # its maps come from a neural network
    paired: bool = False  # each picture comes with a ready-made control map

    @abstractmethod
    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        """One picture at exactly `size`. With `rng`, it may be cropped and mirrored at random."""

    def vocabulary(self) -> tuple[list[str], int]:
        """The words of its captions, and the most that one has. A plain picture's caption is its class."""
        captions = [split_words(name) for name in self.classes]
        return sorted({word for caption in captions for word in caption}), max(1, *map(len, captions))

    def things(self) -> tuple[list[str], list[str]]:
        """The names of its objects and of the relations between them. A plain picture shows its class."""
        return self.classes, []

    def summary(self) -> str:
        return f"{len(self.train):,} pictures to learn from, and {len(self.held_out):,} held out."

    def examples(self, indices: Sequence[int], size: Size) -> list[Example]:
        return [self.example(index, size) for index in indices]

    def batch(self, count: int, size: Size, rng: np.random.Generator) -> list[Example]:
        return [self.example(self.train[i], size, rng) for i in rng.integers(len(self.train), size=count)]


def random_size(
    rng: np.random.Generator,
    sides: tuple[int, int],
    multiple: int,
    max_pixels: int = 0,
    favour_small: float = 1.5,
) -> Size:
    """MR-ControlAR's sizes: draw width and height from `sides`, and again if the area passes `max_pixels`.

    Attention is quadratic, so small sides come more often. The paper's `favour_small` is 0.
    """
    if 0 < max_pixels < sides[0] ** 2:
        raise InputError(f"No picture with sides of {sides[0]} or more fits the token budget. Raise it.")
    choices = np.arange(sides[0], sides[1] + 1, multiple)
    chances = 1.0 / choices**favour_small
    while True:
        width, height = rng.choice(choices, 2, p=chances / chances.sum()).tolist()
        if not 0 < max_pixels < width * height:
            return width, height

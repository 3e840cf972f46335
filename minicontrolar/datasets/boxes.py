"""Scenes whose mask is their layout, painted as boxes: how ControlAR can be given a layout."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..common.images import Size
from ..common.layouts import Layout
from .base import Example
from .scenes import NAMES, SceneExample, Scenes


def paint_boxes(layout: Layout, size: Size) -> Image.Image:
    """Label 0 is the floor, and label i + 1 is `NAMES[i]`."""
    mask = Image.new("L", size)
    for name, box in layout:
        mask.paste(1 + NAMES.index(name), tuple(np.multiply(box, 2 * size).round().astype(int).tolist()))
    return mask


@dataclass(frozen=True)
class BoxedExample(SceneExample):
    def control(self, kind: str) -> Image.Image:
        return paint_boxes(self.layout(), self.image.size) if kind == "seg" else super().control(kind)


class BoxedScenes(Scenes):
    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.seg_labels, self.fingerprint = 1 + len(NAMES), f"boxed-scenes-{count}"

    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        return BoxedExample(**vars(super().example(index, size)))

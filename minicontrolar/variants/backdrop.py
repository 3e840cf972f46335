"""Leaves or sky behind a subject that stands alone, painted through the colour control. Not in the paper.

The model must choose the background in the top left corner, before it has met the subject. Left to itself,
it floods that with the prompt's colour, and takes an open stem for the border of another region.
"""

from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb
from itertools import cycle

import cv2
import numpy as np
from PIL import Image

from ..controls.channels import Maps
from ..datasets.augment import LOOKS

Backdrops = Sequence[tuple[tuple[int, int, int], float]]
# Each colour, and how much its brightness varies over the picture. Chosen by eye, for flowers.
LEAVES = [(rgb, 0.35) for rgb in [(50, 78, 35), (25, 42, 22), (70, 100, 45), (35, 55, 35), (18, 24, 16)]]
BACKDROPS = [*LEAVES, ((90, 140, 215), 0.1)]


def enclosed(lines: np.ndarray) -> np.ndarray:
    """The pixels with a line above, below, left and right of them. Unlike a flood fill, it forgives gaps."""
    met = np.maximum.accumulate
    return met(lines, 0) & met(lines, 1) & met(lines[::-1], 0)[::-1] & met(lines[:, ::-1], 1)[:, ::-1]


def widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def blotches(size: tuple[int, int], seed: int, choices: Backdrops = BACKDROPS) -> Image.Image:
    """A background that is out of focus. A flat one would come out flat, or striped."""
    (colour, spread), rng = choices[seed % len(choices)], np.random.default_rng(seed)
    light = np.exp(spread * (rng.normal(size=(5, 5, 1)) + rng.normal(size=(5, 5, 3)) / 4))
    pixels = colour * cv2.resize(light, size, interpolation=cv2.INTER_CUBIC)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def painted(edges: Image.Image, paint: Image.Image, largest: float, seed: int) -> Image.Image:
    """`paint` with a backdrop, if the subject fills at most the share `largest` and has no paint around."""
    lines = widened(np.asarray(edges) > 127, 1)
    inside = enclosed(lines)
    subject = widened(inside, 2)
    is_closed = (inside & ~lines).any()  # or the backdrop would leave the flower no room
    if not is_closed or subject.mean() > largest or np.asarray(paint)[~subject].any():
        return paint
    return Image.composite(paint, blotches(edges.size, seed).convert("RGBA"), Image.fromarray(subject))


def lone_flower(size: tuple[int, int], share: float, colour: str, seed: int) -> Image.Image:
    """For a colour word with no edges: leaves around an oval of `share`, and a ring of `colour` in that."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in size))
    reach = np.hypot(x, y) / np.sqrt(4 * share / np.pi)  # 1 on the oval
    page, (hue, saturation, value) = np.array(blotches(size, seed, LEAVES).convert("RGBA")), LOOKS[colour]
    page[reach < 1] = 0
    page[(reach > 0.42) & (reach < 0.53)] = 255 * np.array([*hsv_to_rgb(hue / 360, saturation, value), 1])
    return Image.fromarray(page)


def with_backdrops(
    maps: Sequence[Maps], strengths: Mapping[str, float], seeds: Sequence[int], largest: float
) -> tuple[list[Maps], dict[str, float]]:
    """Maps for each picture, or once for all -> the same with a colour control, and their strengths."""
    blank, result = Image.new("RGBA", maps[0]["canny"].size), list[Maps]()
    for own, seed in zip(cycle(maps), seeds):
        paint = own["colour"] if "colour" in strengths else blank
        result.append({**own, "colour": painted(own["canny"], paint, largest, seed)})
    is_shared = all(own == result[0] for own in result)  # and so is encoded once
    return result[:1] if is_shared else result, {"colour": strengths["canny"], **strengths}

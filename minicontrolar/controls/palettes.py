"""Masks in colour: between a label and the colour that stands for it."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageColor

from ..common.errors import InputError
from ..common.images import to_rgba

UNLABELLED = 255
FIRST_COLOURS = ("#d9d9d9", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#f0e442")
Palette = Sequence[Sequence[int]]


def label_colour(label: int) -> str:
    """In our own pictures of masks."""
    return (
        FIRST_COLOURS[label]
        if label < 8
        else f"#{label * 83 % 256:02x}{label * 151 % 256:02x}{label * 37 % 256:02x}"
    )


OUR_PALETTE = [ImageColor.getrgb(label_colour(label)) for label in range(256)]


def coloured(mask: Image.Image) -> Image.Image:
    return Image.fromarray(np.array(OUR_PALETTE, np.uint8)[np.asarray(mask)])


def distinct(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(n, 3) -> its colours, which of them each pixel has, and how common each is."""
    packed, which, counts = np.unique(pixels @ [65536, 256, 1], return_inverse=True, return_counts=True)
    return packed[:, None] >> [16, 8, 0] & 255, which, counts


def to_labels(mask: Image.Image, palette: Palette, tolerance: int = 48) -> Image.Image:
    """Each pixel gets the nearest colour's label. A mask that already holds labels stays as it is."""
    rgba = np.asarray(to_rgba(mask))
    colours, which, _ = distinct(rgba[..., :3].reshape(-1, 3))
    labels_only = [*range(len(palette))] + [UNLABELLED] * all(
        min(colour) < 200 for colour in palette
    )  # unless white is a label
    if mask.mode == "L" and np.isin(colours, labels_only).all():
        return mask
    nearest, gaps = np.full(len(colours), UNLABELLED, np.uint8), np.full(len(colours), tolerance + 1)
    for label, colour in enumerate(palette):
        gap = np.abs(colours - colour).max(1)
        nearest[gap < gaps], gaps = label, np.minimum(gap, gaps)
    labels, opaque = nearest[which].reshape(rgba.shape[:2]), rgba[..., 3] > 0
    if (opaque & (labels == UNLABELLED)).mean() > 0.2:  # more than its blurred borders
        known = ", ".join("#{:02x}{:02x}{:02x}".format(*colour) for colour in palette[:8])
        raise InputError(
            f"This mask is in colours that stand for no label. Use {known}, or save its labels as a grey PNG."
        )
    return Image.fromarray(np.where(opaque, labels, UNLABELLED).astype(np.uint8))


def area_colours(mask: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """The colours of its areas and their counts, without those of blurred borders."""
    pixels = np.asarray(to_rgba(mask))[..., :3].copy()
    change = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(2)
    colours, _, counts = distinct(pixels[change <= (2 if mask.info.get("lossy") else 0)])
    return colours, counts


def find_palette(masks: Iterable[Image.Image]) -> Palette:
    """Each label's colour, from black or else the commonest. It is empty if the masks' numbers are labels."""
    counts, lossy, indexed, meanings = dict[tuple[int, ...], int](), False, True, set[tuple[int, ...]]()
    for mask in masks:
        lossy, indexed = lossy or bool(mask.info.get("lossy")), indexed and mask.mode == "P"
        if indexed:
            table = np.resize(np.array(mask.getpalette()), (256, 3))
            meanings |= {(int(index), *table[index].tolist()) for index in np.unique(np.asarray(mask))}
        for colour, count in zip(*(x.tolist() for x in area_colours(mask))):
            counts[tuple(colour)] = counts.get(tuple(colour), 0) + count
    if indexed and len(meanings) == len({meaning[0] for meaning in meanings}):  # one table serves all files
        return []
    palette: list[tuple[int, ...]] = []
    for colour in sorted(counts, key=counts.__getitem__, reverse=True)[:2000]:
        if not lossy or all(np.abs(np.subtract(colour, other)).max() > 32 for other in palette):
            palette.append(colour)
    ground = next((colour for colour in palette if max(colour) < 16), palette[:1] and palette[0])
    palette = sorted(palette[:UNLABELLED], key=lambda colour: (colour != ground, sum(colour), colour))
    steps = np.diff([colour[0] for colour in palette])
    spread_out = (
        len(steps) > 0 and steps.min() > 20 and np.ptp(steps) <= 1 and palette[-1][0] == 255
    )  # as 0 and 255
    return palette if lossy or spread_out or any(len({*colour}) > 1 for colour in palette) else []

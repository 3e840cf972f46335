"""Between label maps, COCO's outlines and boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..common.images import Size
from ..common.layouts import Box
from ..controls import UNLABELLED

TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def paint_segments(segments: Sequence[tuple[int, Any]], size: Size) -> Image.Image:
    """COCO's polygons and run lengths -> a label map. Small objects go on top, and 0 is the background."""
    from pycocotools import mask as rle

    (width, height), coded = size, []
    for label, shape in segments:
        if isinstance(shape, list):  # two points would be taken for a box
            polygons = [polygon for polygon in shape if len(polygon) >= 6]
            coded += [(label, rle.merge(rle.frPyObjects(polygons, height, width)))] if polygons else []
        else:
            listed = isinstance(shape["counts"], list)
            coded.append((label, rle.frPyObjects(shape, height, width) if listed else shape))
    labels = np.zeros((height, width), np.uint8)
    for label, shape in sorted(coded, key=lambda entry: -int(rle.area(entry[1]))):
        labels[rle.decode(shape) > 0] = min(label, UNLABELLED)
    return Image.fromarray(labels)


def zero_is_an_object(masks: Sequence[Image.Image]) -> bool:
    """As in COCO-Stuff, which has 255 for what is unlabelled. A background would lie along the borders."""
    arrays = [np.asarray(mask) for mask in masks]
    borders = [np.concatenate([x[0], x[-1], x[:, 0], x[:, -1]]) for x in arrays]
    return any((x == UNLABELLED).any() for x in arrays) and bool(np.mean(np.concatenate(borders) == 0) < 0.25)


def turned(box: Box, orientation: int) -> Box:
    """A box in fractions of the stored pixels -> on the upright photo, for EXIF's quarter turns, 5 to 8."""
    y0, x0, y1, x1 = box
    x0, x1 = (1 - x1, 1 - x0) if orientation in (6, 7) else (x0, x1)
    y0, y1 = (1 - y1, 1 - y0) if orientation in (7, 8) else (y0, y1)
    return x0, y0, x1, y1


def label_boxes(mask: Image.Image, first: int = 1) -> list[tuple[int, Box]]:
    """The box around each label from `first` on, as fractions."""
    labels, boxes = np.asarray(mask), []
    for label in sorted(set(np.unique(labels).tolist()) - {*range(first), UNLABELLED}):
        y, x = (labels == label).nonzero()
        box = (
            x.min() / mask.width,
            y.min() / mask.height,
            (x.max() + 1) / mask.width,
            (y.max() + 1) / mask.height,
        )
        boxes.append((label, box))
    return boxes

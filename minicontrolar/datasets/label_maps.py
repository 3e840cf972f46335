"""Between label maps, COCO's outlines and boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..controls import UNLABELLED
from ..images import Size
from ..layouts import Box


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


def label_boxes(mask: Image.Image) -> list[tuple[int, Box]]:
    """The box around each label other than 0, as fractions."""
    labels, boxes = np.asarray(mask), []
    for label in sorted(set(np.unique(labels).tolist()) - {0, UNLABELLED}):
        y, x = (labels == label).nonzero()
        box = (
            x.min() / mask.width,
            y.min() / mask.height,
            (x.max() + 1) / mask.width,
            (y.max() + 1) / mask.height,
        )
        boxes.append((label, box))
    return boxes

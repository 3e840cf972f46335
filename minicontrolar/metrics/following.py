"""How closely do pictures follow their control? As in the paper: read the map back, and compare the two."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..controls import KINDS
from .judge import read_scene
from .pixels import edge_f1, mean_iou, rmse, ssim

Images = Sequence[Image.Image]
PAIRWISE = {"f1": edge_f1, "ssim": ssim, "rmse": rmse}


def read_back(image: Image.Image, kind: str) -> Image.Image:
    """Depth and masks need the judge, which knows only scenes."""
    extract = KINDS[kind].extract
    return extract(image) if extract else getattr(read_scene(image), kind)


def agreements(found: Images, wanted: Images, score: str) -> list[float]:
    return [PAIRWISE[score](a, b) for a, b in zip(found, wanted)]


def consistency(images: Images, maps: Images, kind: str) -> float:
    """The kind's own score, such as F1 for Canny edges."""
    found, score = [read_back(image, kind) for image in images], KINDS[kind].score
    return mean_iou(found, maps) if score == "miou" else float(np.mean(agreements(found, maps, score)))

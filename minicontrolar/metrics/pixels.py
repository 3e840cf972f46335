"""Scores that compare pixels, and need no network."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..common.errors import InputError
from ..controls import UNLABELLED


def edge_f1(a: Image.Image, b: Image.Image) -> float:
    """The paper's pixel-exact F1 of two edge maps, from 0 to 100. A line one pixel off is a full miss."""
    x, y = np.asarray(a) > 127, np.asarray(b) > 127
    return float(200 * (x & y).sum() / max(1, x.sum() + y.sum()))


def ssim(a: Image.Image, b: Image.Image) -> float:
    """Structural similarity, up to 100. The authors' multi-scale form needs sides of over 160 pixels."""
    from skimage.metrics import structural_similarity  # slow to import

    if min(a.size) < 11:
        raise InputError("SSIM needs at least 11 pixels a side. Choose a larger size.")
    window = {"gaussian_weights": True, "use_sample_covariance": False}
    window |= {"channel_axis": 2} if a.mode == "RGB" else {}  # type: ignore[dict-item]
    return 100 * float(structural_similarity(np.asarray(a), np.asarray(b), data_range=255, **window))


def rmse(a: Image.Image, b: Image.Image) -> float:
    """On the scale of 0 to 255. An alpha channel does not count."""
    error = np.atleast_3d(np.asarray(a, dtype=float) - np.asarray(b))[..., :3]
    return float(np.mean(error**2) ** 0.5)


def mean_iou(found: Sequence[Image.Image], wanted: Sequence[Image.Image]) -> float:
    """Overlap over union, from 0 to 100: pooled over all masks, then averaged over the labels that occur."""
    x, y = (np.concatenate([np.asarray(mask).ravel() for mask in masks]) for masks in (found, wanted))
    x, y = x[y != UNLABELLED], y[y != UNLABELLED]
    overlap = np.bincount(x[x == y], minlength=256)
    union = np.bincount(x, minlength=256) + np.bincount(y, minlength=256) - overlap
    return 100 * float((overlap[union > 0] / union[union > 0]).mean())


def roughness(images: Sequence[Image.Image]) -> float:
    """The step between pixels going down, over that going across. About 1 when the rows line up."""
    down, across = (
        sum(np.abs(np.diff(np.asarray(image, np.int16), axis=axis)).sum() for image in images)
        for axis in (0, 1)
    )
    return float(down / max(across, 1))


def psnr(a: Image.Image, b: Image.Image) -> float:
    """Peak signal-to-noise ratio in dB."""
    error = rmse(a, b)
    return float(20 * np.log10(255 / error)) if error else float("inf")


def saturation(image: Image.Image) -> float:
    """The mean of HSV's S, from 0 for grey to 100."""
    return float(np.asarray(image.convert("HSV"))[..., 1].mean()) / 2.55

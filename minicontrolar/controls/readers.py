"""Ready-made maps as people save them -> what a model takes, at any size. Line drawings are in lines.py."""

import numpy as np
from PIL import Image

from ..common.errors import InputError
from ..common.images import DEEP_MODES, Size, flatten, resize, to_rgba
from .filters import ramp
from .palettes import OUR_PALETTE, UNLABELLED, to_labels


def stretch(values: np.ndarray) -> np.ndarray:
    """Depth is relative, so the farthest point becomes 0 and the nearest 255, whatever the unit."""
    low, high = values.min(), values.max()
    return ((values - low) * (255 / (high - low) if high > low else 0)).round().astype(np.uint8)


def read_depth(image: Image.Image, size: Size) -> Image.Image:
    if image.mode not in DEEP_MODES:
        image = flatten(image, "black")
        if (np.ptp(np.asarray(image), axis=2) > 32).mean() > 0.01:
            raise InputError("This depth map is in colour, so near and far are unclear. Save it in grey.")
        image = image.getchannel("G")
    values = np.asarray(image, dtype=np.float32)
    known = np.isfinite(values)
    values = np.where(known, values, values[known].min() if known.any() else 0)
    return Image.fromarray(
        stretch(np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR)))
    )


def read_labels(image: Image.Image, size: Size) -> Image.Image:
    values = np.atleast_3d(np.asarray(image))  # a palette file gives its indices, not its colours
    if image.mode in ("LA", "RGBA"):
        values = np.where(values[..., -1:] == 0, UNLABELLED, values[..., :-1])
    if (values != values[..., :1]).any():
        return to_labels(image, OUR_PALETTE[:UNLABELLED], tolerance=2).resize(size, Image.Resampling.NEAREST)
    labels = values[..., 0].astype(np.uint8)
    if (labels != values[..., 0]).any():
        raise InputError("A mask's labels must be whole numbers from 0 to 255. Renumber them.")
    return Image.fromarray(labels).resize(size, Image.Resampling.NEAREST)  # a blend would invent labels


def read_ramp(image: Image.Image, size: Size) -> Image.Image:
    grey = flatten(image, "black").convert("L")
    return ramp(size) if grey.tobytes() == ramp(grey.size).tobytes() else resize(grey, size)


def read_colours(image: Image.Image, size: Size) -> Image.Image:
    """A pixel is painted or transparent, never in between, so a thin stroke does not fade as it shrinks."""
    rgba = np.asarray(to_rgba(image), np.float32)
    alpha = rgba[..., 3] / max(1, rgba[..., 3].max())
    *paint, cover = (
        np.asarray(Image.fromarray(layer * alpha).resize(size, Image.Resampling.BOX))
        for layer in (*rgba.transpose(2, 0, 1)[:3], 1)
    )
    painted = cover > 0.1 * cover.max()
    colours = np.dstack([*paint, 255 * cover]) * (painted / cover.clip(1e-6))[..., None]
    return Image.fromarray(colours.round().astype(np.uint8))

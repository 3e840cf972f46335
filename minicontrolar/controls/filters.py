"""A photo -> its control map."""

import cv2
import numpy as np
from PIL import Image

from ..common.images import Size

RAMP_SQUARE = 4  # pixels: one token of the bundled models


def canny(photo: Image.Image) -> Image.Image:
    """The paper's settings: thresholds 100 and 200 on the colour picture, with no blur."""
    return Image.fromarray(cv2.Canny(np.asarray(photo), 100, 200))


def blurred(photo: Image.Image, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(np.asarray(photo, np.float32), (0, 0), sigma)


def soft_edges(photo: Image.Image) -> Image.Image:
    """The slope of the blurred picture, in its steepest channel: a classical stand-in for the HED network."""
    smooth = blurred(photo, 0.8)
    slope = cv2.magnitude(*(cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    return saturate(slope.max(2) / 60)


def line_art(photo: Image.Image) -> Image.Image:
    """Where a channel is darker than its surroundings: a classical stand-in for the lineart network."""
    return saturate(((blurred(photo, 1.2) - blurred(photo, 0.5)).max(2) - 2) / 25)


def saturate(values: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * np.tanh(values.clip(0))).round().astype(np.uint8))


def ramp(size: Size) -> Image.Image:
    """Appendix A.2: squares that fall from 255 on the left to 0 on the right. It tells only the size."""
    squares = np.linspace(255, 0, -(-size[0] // RAMP_SQUARE)).round().astype(np.uint8)
    return Image.fromarray(np.tile(squares.repeat(RAMP_SQUARE)[: size[0]], (size[1], 1)))


def outlines(photo: Image.Image, blur: float) -> Image.Image:
    """Only the long, strong edges: about what a person would draw."""
    edges = np.asarray(canny(Image.fromarray(cv2.GaussianBlur(np.asarray(photo), (0, 0), blur))))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(edges)
    return Image.fromarray(edges * (stats[:, cv2.CC_STAT_AREA] >= 12)[pieces.astype(int)])


def coarse_colours(photo: Image.Image, cells: float = 14) -> Image.Image:
    """The mean colour of each of about `cells` x `cells` squares, smoothly enlarged again."""
    side = (photo.width * photo.height) ** 0.5 / cells
    grid = max(1, round(photo.width / side)), max(1, round(photo.height / side))
    means = photo.resize(grid, Image.Resampling.BOX)
    return means.resize(photo.size, Image.Resampling.BILINEAR).convert("RGBA")

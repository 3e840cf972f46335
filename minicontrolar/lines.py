"""Line drawings as people save them -> thin bright lines on black, at any size."""

import cv2
import numpy as np
from PIL import Image

from .images import Size, flatten, to_rgba

FAINTEST_INK = 0.12  # of the paper's brightness; anything fainter is grain or JPEG noise


def on_paper(image: Image.Image) -> np.ndarray:
    """Grey values with dark lines on a bright ground, whichever way round they were drawn."""
    rgba = np.asarray(to_rgba(image))
    step = max(1, int((image.width * image.height / 1e6) ** 0.5))  # a sample tells the ground's colour
    drawn = rgba[rgba[..., 3] > rgba[..., 3].max() // 2][:: step**2, :3]
    if len(drawn) * step**2 > image.width * image.height / 2:  # mostly opaque: the usual colour is the ground
        ground = np.median(drawn, axis=0)
    else:  # strokes on a clear layer: white ones need a black ground
        ground = np.full(
            3, 0 if len(drawn) and drawn.min(1).mean() > 127 and drawn.max(1).min() > 64 else 255
        )
    rgb = np.asarray(flatten(image, tuple(int(value) for value in ground)))
    brightest, darkest = cv2.max(*cv2.split(rgb)[:2]), cv2.min(*cv2.split(rgb)[:2])
    brightest, darkest = cv2.max(brightest, rgb[..., 2]), cv2.min(darkest, rgb[..., 2])
    # Lines lie on the side where values stray farther from the ground: dim paper is not taken for a night sky.
    above = np.square((brightest[::step].astype(np.float32) - ground.max()).clip(0) ** 2).sum()
    below = np.square((ground.min() - darkest[::step].astype(np.float32)).clip(0) ** 2).sum()
    return 255 - brightest if above > below else darkest


def find_ink(grey: np.ndarray) -> np.ndarray:
    """True where a pixel is clearly darker than the paper around it, however unevenly that is lit."""
    small = cv2.resize(grey, (128, 128), interpolation=cv2.INTER_AREA)
    paper = cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((17, 17), np.uint8))  # paints over the lines
    paper = np.maximum(paper, np.uint8(max(1, 0.4 * np.median(small))))  # a large dark area is ink, not shade
    ink = 255 - cv2.divide(grey, cv2.resize(paper, grey.shape[::-1]), scale=255)
    threshold, _ = cv2.threshold(ink, 0, 255, cv2.THRESH_OTSU)
    return ink > max(threshold, 255 * FAINTEST_INK)


def opening(ink: np.ndarray, width: int) -> np.ndarray:
    """The parts of `ink` that are at least `width` pixels thick."""
    return cv2.morphologyEx(ink.view(np.uint8), cv2.MORPH_OPEN, np.ones((width | 1,) * 2, np.uint8)) > 0


def thin(ink: np.ndarray) -> np.ndarray:
    """Strokes become their centre lines, and filled areas their outlines, as an edge detector has them."""
    from skimage.morphology import skeletonize  # slow to import, and edge maps do not need it

    filled = opening(ink, max(5, max(ink.shape) // 14))
    inside = cv2.erode(filled.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return skeletonize(ink & ~inside)


def rescale(ink: np.ndarray, size: Size) -> np.ndarray:
    """A pixel is ink if any part of it was. Averaging would fade thin lines, and sampling would break them."""
    return cv2.resize(ink.view(np.uint8).astype(np.float32), size, interpolation=cv2.INTER_AREA) > 1e-6


def read_lines(image: Image.Image, size: Size) -> Image.Image:
    ink = find_ink(on_paper(image))
    if size != image.size:
        # Find the centre lines on a finer grid, where neighbouring strokes have not yet merged.
        finer = (max(size[0], min(image.width, 4 * size[0])), max(size[1], min(image.height, 4 * size[1])))
        ink = thin(rescale(ink, finer))
        ink = ink if finer == size else thin(rescale(ink, size))
    elif opening(ink, 3).sum() > 0.2 * ink.sum():  # a map that is already thin stays exactly as it is
        ink = thin(ink)
    return Image.fromarray(255 * ink.view(np.uint8))

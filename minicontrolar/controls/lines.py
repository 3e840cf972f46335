"""Line drawings as people save them -> bright lines on black, at any size."""

import cv2
import numpy as np
from PIL import Image

from ..common.images import Size, flatten, to_rgba

GRAIN = 24  # grey levels: a fainter mark is the paper's texture or JPEG noise


def fill_transparency(image: Image.Image) -> Image.Image:
    """RGB, with transparent parts in a colour that shows the lines and adds none."""
    if not image.has_transparency_data:
        return flatten(image)
    rgba = np.asarray(to_rgba(image))
    drawn = rgba[rgba[..., 3] > rgba[..., 3].max() // 2][:, :3]
    if len(drawn) > image.width * image.height / 2:  # mostly opaque: continue its own ground
        return flatten(image, tuple(int(value) for value in np.median(drawn, axis=0)))
    pale = len(drawn) and drawn.mean() > 127 and drawn.max(1).min() > 64  # bright strokes, and no dark ones
    return flatten(image, "black" if pale else "white")


def on_paper(image: Image.Image) -> np.ndarray:
    """Grey values with dark lines on a bright ground, whichever way round they were drawn."""
    red, green, blue = cv2.split(np.asarray(fill_transparency(image)))
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)

    def darker_than_around(grey: np.ndarray) -> float:
        around = cv2.medianBlur(cv2.resize(grey, (64, 64), interpolation=cv2.INTER_NEAREST), 63)
        darker = cv2.subtract(cv2.resize(around, image.size), grey)
        return cv2.norm(darker[darker > GRAIN])

    return max(darkest, 255 - brightest, key=darker_than_around)


def blank_paper(grey: np.ndarray) -> np.ndarray:
    """The page as it would be without its lines, however unevenly it is lit."""
    small = cv2.resize(grey, (128, 128), interpolation=cv2.INTER_AREA)
    paper = cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((17, 17), np.uint8))  # paints over the lines
    paper = np.maximum(paper, np.uint8(max(1, 0.4 * np.median(small))))  # a large dark area is ink, not shade
    return cv2.resize(paper, grey.shape[::-1])


def find_ink(grey: np.ndarray) -> np.ndarray:
    """True where a pixel is clearly darker than the paper around it."""
    paper = blank_paper(grey)
    ink = 255 - cv2.divide(grey, paper, scale=255)
    threshold, _ = cv2.threshold(ink, 0, 255, cv2.THRESH_OTSU)
    return (ink > threshold) & (cv2.subtract(paper, grey) > GRAIN)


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
    """A pixel is ink if any part of it was: averaging fades thin lines, and sampling breaks them."""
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


def read_shaded_lines(image: Image.Image, size: Size) -> Image.Image:
    """Soft edges and line art keep their greys and their thickness."""
    grey = on_paper(image)
    ink, paper = 255 - grey, blank_paper(grey)
    on_black = np.array_equal(ink, np.asarray(fill_transparency(image).getchannel("G")))
    if not on_black and np.median(paper) < 255 - GRAIN:  # a photo of a page, whose grey is no line
        ink = (255 - cv2.divide(grey, paper, scale=255)) * (cv2.subtract(paper, grey) > GRAIN)
    if size == image.size:
        return Image.fromarray(ink)
    scaled = np.asarray(Image.fromarray(ink).convert("F").resize(size, Image.Resampling.BILINEAR))
    gain = int(ink.max()) / max(scaled.max(), 1e-6)  # shrinking fades thin lines
    return Image.fromarray((gain * scaled).round().astype(np.uint8))

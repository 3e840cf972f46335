"""A photo -> a map as a person might have drawn it. Trained on these, a model follows real drawings too."""

import cv2
import numpy as np
from PIL import Image


def wobble(lines: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = lines.shape
    coarse = rng.normal(0, rng.uniform(0, 1.2), (6, 6, 2))
    shifts = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + shifts
    return cv2.remap(lines, places.astype(np.float32), None, cv2.INTER_NEAREST)


def sketch(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A few long, wobbly lines with gaps. Two close edges, such as a stem's, become one line."""
    from skimage.morphology import skeletonize  # slow to import

    smooth = cv2.GaussianBlur(cv2.medianBlur(np.asarray(photo), 3), (0, 0), rng.uniform(0.8, 1.8))
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    strong = np.percentile(np.maximum.reduce(cv2.split(np.hypot(dx, dy))), rng.uniform(86, 96))
    edges = cv2.Canny(dx, dy, 0.6 * strong, strong, L2gradient=True)
    lines = skeletonize(wobble(cv2.dilate(edges, np.ones((3, 3), np.uint8)), rng) > 0)
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(lines.view(np.uint8))
    lengths = stats[1:, cv2.CC_STAT_AREA]
    longest = np.argsort(-lengths)[: rng.integers(2, 16)]
    page = 255 * np.isin(pieces, 1 + longest[lengths[longest] >= 12]).view(np.uint8)
    for centre in rng.integers(photo.size, size=(rng.integers(4), 2)).tolist():
        cv2.circle(page, centre, int(rng.integers(2, 8)), 0, -1)
    return Image.fromarray(page)


def strokes(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Up to 20 strokes of flat paint on a transparent page. Each stays in its region, and is a bit bolder."""
    smooth = cv2.GaussianBlur(np.asarray(photo), (0, 0), 1.5).astype(np.float32)
    page = np.zeros((photo.height, photo.width, 4), np.uint8)
    for x, y in rng.integers(photo.size, size=(int(20 ** rng.random()), 2)).tolist():
        tolerance = rng.uniform(35, 70)
        region = cv2.inRange(smooth, smooth[y, x] - tolerance, smooth[y, x] + tolerance) > 0
        moves = rng.normal(0, rng.uniform(2, 14), (4, 2))
        path = np.cumsum([(x, y), *moves], axis=0).astype(np.int32)
        brush = cv2.polylines(np.zeros(region.shape, np.uint8), [path], False, 1, int(2 * 8 ** rng.random()))
        painted = region & (brush > 0)
        colour = smooth[painted].mean(0)
        bolder = colour.mean() + rng.uniform(1, 1.4) * (colour - colour.mean()) + rng.normal(4, 8)
        page[painted] = [*bolder.clip(0, 255), 255]
    return Image.fromarray(page)

"""Two real photos and some simple drawings, to try a model on."""

import math
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw

from ..common.images import read_image

OUTLINES = {  # the left half of each, in percent
    "T-Shirt": [(48, 19), (40, 13), (24, 18), (7, 36), (18, 46), (28, 38), (27, 88)],
    "Dress": [(48, 15), (42, 7), (34, 9), (35, 24), (38, 38), (18, 89), (40, 93)],
    "Pants": [(31, 7), (26, 35), (24, 93), (42, 93), (49, 38)],
}
TULIP = [  # its cup, its stem and a leaf, as x, y, x, y, ... on a page of 400
    [148, 50, 138, 115, 158, 168, 200, 188, 243, 168, 262, 115, 252, 50, 225, 90, 200, 44, 175, 90, 148, 50],
    [200, 188, 195, 280, 202, 400],
    [200, 350, 238, 275, 295, 245, 272, 312, 200, 350],
]
TULIP_DABS = [
    ("#d21e28", [180, 125, 220, 150]),
    ("#3c8228", [200, 205, 195, 280, 202, 400]),
    ("#3c8228", [238, 305, 268, 278]),
    ("#78aae6", [20, 30, 90, 200, 140, 370]),
    ("#78aae6", [380, 30, 320, 160, 240, 225]),
    ("#78aae6", [260, 375, 380, 330]),
]
SHIRT_DABS = [("#2d64be", [110, 110, 280, 130, 160, 220, 240, 300]), ("#dcc8aa", [20, 80, 40, 25, 130, 20])]


def example_photo(square: bool = False, name: str = "flower") -> Image.Image:
    """One of scikit-learn's two photos, "flower" or "china", cropped to 4:3 or square. See CREDITS.md."""
    path = distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}.jpg")
    return read_image(str(path)).crop((147, 59, 477, 389) if square else (72, 44, 552, 404))


def example_sketch(petals: int = 11) -> Image.Image:
    """A flower as a child draws it, in black on white."""
    page = Image.new("RGB", (400, 400), "white")
    pen, x, y = ImageDraw.Draw(page), 200, 200
    for i in range(petals):
        cos, sin = math.cos(2 * math.pi * i / petals), math.sin(2 * math.pi * i / petals)
        oval = [(102 + 72 * math.cos(t * math.pi / 20), 27 * math.sin(t * math.pi / 20)) for t in range(40)]
        pen.polygon([(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in oval], "white", "black", 5)
    pen.circle((x, y), 52, "white", "black", 5)
    return page


def outline_points(garment: str) -> np.ndarray:
    """A garment of OUTLINES, with the wobble of a mouse: (points, 2) in percent."""
    half = np.array(OUTLINES[garment])
    corners = np.concatenate([half, (100, 0) + (-1, 1) * half[::-1]])
    sides = zip(corners, np.roll(corners, -1, 0))
    points = np.concatenate([np.linspace(a, b, 5, endpoint=False) for a, b in sides])
    return points + np.random.default_rng(0).normal(0, 0.4, points.shape)


def example_outline(garment: str) -> Image.Image:
    page = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(page).polygon((4 * outline_points(garment)).ravel().tolist(), outline="black", width=4)
    return page


def painted(dabs: list[tuple[str, list[int]]]) -> Image.Image:
    page = Image.new("RGBA", (400, 400))
    for colour, points in dabs:
        ImageDraw.Draw(page).line(points, colour, 14, "curve")
    return page


def example_tulip() -> dict[str, Image.Image]:
    """Two controls: a tulip on an open stem, and dabs of paint for it, its leaf and the sky."""
    lines = Image.new("L", (400, 400), "white")
    for points in TULIP:
        ImageDraw.Draw(lines).line(points, "black", 5, "curve")
    return {"canny": lines, "colour": painted(TULIP_DABS)}


def example_shirt() -> dict[str, Image.Image]:
    """Two controls: a T-shirt's outline, and dabs of paint for it and the floor."""
    return {"canny": example_outline("T-Shirt"), "colour": painted(SHIRT_DABS)}

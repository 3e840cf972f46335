"""Real photos, simple drawings, and the sheet that `minicontrolar demo` makes from them."""

import math
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..controls import extract_control
from ..datasets.scenes import scene
from ..images import read_image, sheet
from ..loading import load
from ..sketch.drawing import show_layout

OUTLINES = {  # the left half of each, in percent
    "T-Shirt": [(48, 19), (40, 13), (24, 18), (7, 36), (18, 46), (28, 38), (27, 88)],
    "Dress": [(48, 15), (42, 7), (34, 9), (35, 24), (38, 38), (18, 89), (40, 93)],
    "Pants": [(31, 7), (26, 35), (24, 93), (42, 93), (49, 38)],
}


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


def example_outline(garment: str) -> Image.Image:
    """A garment of OUTLINES, drawn with the wobble of a mouse."""
    half = np.array(OUTLINES[garment])
    corners = np.concatenate([half, (100, 0) + (-1, 1) * half[::-1]])
    points = np.concatenate(
        [np.linspace(a, b, 5, endpoint=False) for a, b in zip(corners, np.roll(corners, -1, 0))]
    )
    points += np.random.default_rng(0).normal(0, 0.4, points.shape)
    page = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(page).polygon((4 * points).ravel().tolist(), outline="black", width=4)
    return page


def titled(image: Image.Image, title: str, side: int = 160) -> Image.Image:
    card = Image.new("RGB", (side, side + 26), "white")
    card.paste(image.resize((side, side), Image.Resampling.LANCZOS), (0, 26))
    ImageDraw.Draw(card).text((side / 2, 14), title, "black", ImageFont.load_default(16), anchor="mm")
    return card


def demo_sheet(device: str | None = None) -> Image.Image:
    flowers, clothes, frido = (load(name, device) for name in ("flowers", "clothes", "frido"))
    photo = example_photo(square=True)
    edges = extract_control(photo, "canny", (128, 128))
    first = [titled(photo, "a real photo"), titled(edges, "its edges")]
    first += [
        titled(flowers.generate(name, {"canny": edges}, seed=0)[0], f'+ "{name}"') for name in flowers.classes
    ]

    second = []
    for name in ("T-Shirt", "Dress"):
        (made,) = clothes.generate(name, {"canny": example_outline(name)}, (80, 80), seed=0)
        second += [titled(example_outline(name), "a drawing"), titled(made, f'+ "{name}"')]
    layout = scene(3).layout
    second.append(titled(show_layout(layout), "a layout"))
    second += [titled(made, "by Frido") for made in frido.generate(layout=layout, seed=0, num_images=2)]
    return sheet([first, second], gap=6)

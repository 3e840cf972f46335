"""A real photo, a simple drawing, and the sheet that `minicontrolar demo` makes from them."""

import math
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont

from ..controls import extract_control, read_control
from ..images import read_image, sheet
from ..pipeline import load


def example_photo(square: bool = False) -> Image.Image:
    """A dahlia by Flickr's vultilion, CC BY 2.0, from scikit-learn's files, cropped to 4:3 or square."""
    path = distribution("scikit-learn").locate_file("sklearn/datasets/images/flower.jpg")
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


def titled(image: Image.Image, title: str, side: int = 160) -> Image.Image:
    card = Image.new("RGB", (side, side + 26), "white")
    card.paste(image.resize((side, side), Image.Resampling.LANCZOS), (0, 26))
    ImageDraw.Draw(card).text((side / 2, 14), title, "black", ImageFont.load_default(16), anchor="mm")
    return card


def demo_sheet(device: str | None = None) -> Image.Image:
    pipe, photo, sketch, rows = load("flowers", device), example_photo(square=True), example_sketch(), []
    for source, title, edges in (
        (photo, "a real photo", extract_control(photo, "canny", (128, 128))),
        (sketch, "a drawing", read_control(sketch, "canny", (96, 96))),
    ):
        made = [
            titled(pipe.generate(name, {"canny": edges}, seed=0)[0], f'+ "{name}"') for name in pipe.classes
        ]
        rows.append([titled(source, title), titled(edges, "its edges"), *made])
    return sheet(rows, gap=6)

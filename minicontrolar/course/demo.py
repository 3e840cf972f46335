"""A real photo, a simple drawing, and the sheet that `minicontrolar demo` makes from them."""

import math
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont

from ..controls import extract_control
from ..images import read_image, sheet
from ..pipeline import load


def example_photo() -> Image.Image:
    """A dahlia by Flickr's vultilion, CC BY 2.0, from scikit-learn's files and cropped to 4:3."""
    path = distribution("scikit-learn").locate_file("sklearn/datasets/images/flower.jpg")
    return read_image(str(path)).crop((72, 44, 552, 404))


def example_sketch(petals: int = 11) -> Image.Image:
    """A flower as a child draws it, in black on white."""
    page = Image.new("RGB", (400, 400), "white")
    pen, x, y = ImageDraw.Draw(page), 200, 175
    pen.line([(x, y), (206, 320), (196, 400)], "black", 5)
    for i in range(petals):
        cos, sin = math.cos(2 * math.pi * i / petals), math.sin(2 * math.pi * i / petals)
        oval = [(88 + 62 * math.cos(t * math.pi / 20), 24 * math.sin(t * math.pi / 20)) for t in range(40)]
        pen.polygon([(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in oval], "white", "black", 5)
    pen.circle((x, y), 44, "white", "black", 5)
    return page


def titled(image: Image.Image, title: str, size: tuple[int, int] = (256, 192)) -> Image.Image:
    card = Image.new("RGB", (size[0], size[1] + 26), "white")
    card.paste(image.resize(size, Image.Resampling.LANCZOS), (0, 26))
    ImageDraw.Draw(card).text((size[0] / 2, 14), title, "black", ImageFont.load_default(16), anchor="mm")
    return card


def demo_sheet(device: str | None = None) -> Image.Image:
    pipe, photo = load("flowers", device), example_photo()
    edges = extract_control(photo, "canny", (128, 96))
    cards = [titled(photo, "a real photo"), titled(edges, "its edges: the control")]
    for prompt in [*pipe.classes, None]:
        (picture,) = pipe.generate(prompt, {"canny": edges}, seed=0)
        cards.append(titled(picture, f'edges + "{prompt}"' if prompt else "edges alone"))
    return sheet([cards[:4], cards[4:]], gap=6)

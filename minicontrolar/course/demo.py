"""The sheet that `minicontrolar demo` makes."""

from PIL import Image, ImageDraw, ImageFont

from ..common.images import sheet
from ..controls import extract_control
from ..datasets.samples import example_photo, example_shirt, example_tulip
from ..datasets.scenes import scene
from ..pipeline.loading import load
from .sketch.drawing import show_layout


def titled(image: Image.Image, title: str, side: int = 160) -> Image.Image:
    card = Image.new("RGB", (side, side + 26), "white")
    card.paste(image.resize((side, side), Image.Resampling.LANCZOS), (0, 26))
    ImageDraw.Draw(card).text((side / 2, 14), title, "black", ImageFont.load_default(16), anchor="mm")
    return card


def demo_sheet(device: str | None = None) -> Image.Image:
    flowers, clothes, frido = (load(name, device) for name in ("flowers", "clothes", "frido"))
    photo = example_photo(square=True)
    edges = extract_control(photo, "canny", (128, 128))
    both = {"canny": edges, "colour": extract_control(photo, "colour", edges.size)}
    first = [titled(photo, "a real photo"), titled(edges, "its edges")]
    first.append(titled(flowers.generate(None, both, seed=0)[0], "+ its colours"))
    for prompt in ("white daisy", "sunflower", "pink rose", "yellow tulip"):
        first.append(titled(flowers.generate(prompt, {"canny": edges}, seed=0)[0], f'+ "{prompt}"'))

    second = []
    drawings = (flowers, "red tulip", example_tulip()), (clothes, "T-Shirt", example_shirt())
    for pipe, prompt, maps in drawings:
        drawing = Image.alpha_composite(maps["canny"].convert("RGBA"), maps["colour"])
        (made,) = pipe.generate(prompt, maps, seed=0)
        second += [titled(drawing, "lines and paint"), titled(made, f'+ "{prompt}"')]
    layout = scene(3).layout
    second.append(titled(show_layout(layout), "a layout"))
    second += [titled(made, "by Frido") for made in frido.generate(layout=layout, seed=0, num_images=2)]
    return sheet([first, second], gap=6)

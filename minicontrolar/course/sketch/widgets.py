"""The two widgets that ipywidgets lacks. Each has a half that runs in the browser."""

import base64
import io
from pathlib import Path

import anywidget
import traitlets
from PIL import Image


def png(image: Image.Image) -> bytes:
    data = io.BytesIO()
    image.save(data, "PNG", compress_level=1)
    return data.getvalue()


class Canvas(anywidget.AnyWidget):
    """Each stroke arrives as the message {"points": [[x, y], ...]}, in fractions of the picture."""

    _esm = Path(__file__).with_name("canvas.js").read_text("utf-8")
    source = traitlets.Unicode().tag(sync=True)
    pen = traitlets.Dict().tag(sync=True)  # its colour and width, and the boxes if it drags boxes

    def show(self, image: Image.Image) -> None:
        self.source = f"data:image/png;base64,{base64.b64encode(png(image)).decode()}"
        self.send({})


class PhotoButton(anywidget.AnyWidget):
    """A file arrives as the message {"name": ...}, with its bytes as a buffer unless they are too many."""

    _esm = Path(__file__).with_name("photo_button.js").read_text("utf-8")

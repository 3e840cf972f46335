"""A drawing -> a picture, kept together with the controls that made it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ...common.files import claim_name, write_atomically
from ...common.images import Size
from ...common.layouts import Layout
from ...common.outputs import save_output
from ...controls import LINE_KINDS, read_control, visible
from .drawing import Drawing, show_layout

USUAL_BOX = (0.15, 0.5)  # the sides of the objects in scenes, with some room


@dataclass(frozen=True)
class Result:
    picture: Image.Image
    control: Image.Image
    kind: str
    paint: Image.Image | None = None
    layout: Layout = ()
    warning: str = ""

    def seen(self) -> Image.Image:
        shown = visible(self.control, "seg") if self.kind == "seg" else self.control
        return Image.composite(self.paint, shown.convert("RGBA"), self.paint) if self.paint else shown

    def save(self) -> list[Path]:
        control = self.seen() if self.kind == "seg" else self.control
        images = {"": self.picture, "-control": control, "-colour": self.paint}
        paths = [save_output(image, None, f"sketchpad{name}") for name, image in images.items() if image]
        if self.kind == "layout":
            paths.append(claim_name(Path("out"), "sketchpad-layout", ".json"))
            write_atomically(paths[-1], json.dumps(self.layout).encode())
        return paths


def line_kinds(pipe: Any) -> list[str]:
    return [kind for kind in pipe.kinds if kind in LINE_KINDS]


def from_boxes(pipe: Any, drawing: Drawing, size: Size, seed: int) -> Result:
    layout = list(drawing.boxes)
    (picture,) = pipe.generate(layout=layout, size=size, seed=seed)
    sides = [side for _, (x0, y0, x1, y1) in layout for side in (x1 - x0, y1 - y0)]
    odd = "reading" not in pipe.card.training and not all(USUAL_BOX[0] <= s <= USUAL_BOX[1] for s in sides)
    warning = (
        "This model only saw objects about a third of the picture wide, so that box will not come out well."
    )
    return Result(
        picture, show_layout(layout, (4 * size[0], 4 * size[1])), "layout", None, layout, warning * odd
    )


def from_strokes(pipe: Any, drawing: Drawing, tool: str, size: Size, **settings: Any) -> Result:
    kind = "seg" if tool == "mask" else line_kinds(pipe)[0]
    drawn = drawing.mask(size) if tool == "mask" else drawing.lines(size, kind)
    paint = drawing.paint(size)
    painted = {"colour": paint} if tool != "mask" and "colour" in pipe.kinds and paint.getbbox() else {}
    (picture,) = pipe.generate(control={kind: drawn, **painted}, size=size, **settings)
    return Result(picture, read_control(drawn, kind), kind, painted.get("colour"))

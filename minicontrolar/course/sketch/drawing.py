"""What is on the sketchpad, and the lines, paint, mask or layout that it makes. Places are fractions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from ...common.errors import InputError
from ...common.images import Size
from ...common.layouts import Box
from ...controls import extract_control
from ...controls.palettes import coloured

Points = Sequence[Sequence[float]]
SMALLEST_BOX, PAINT, ERASER = 0.06, 0.05, 0.1  # as shares of the page


def scaled(points: Points, size: Size) -> list[float]:
    """A click is one point, which Pillow would not draw."""
    return (np.array([*points, points[-1]]) * size).ravel().tolist()


def brush(page: Image.Image, points: Points, colour: Any, width: int) -> None:
    """A line with round ends. It is pasted, since Pillow draws nothing in transparent ink."""
    covered, path = Image.new("L", page.size), scaled(points, page.size)
    ImageDraw.Draw(covered).line(path, 255, width, "curve")
    for end in (path[:2], path[-2:]):
        ImageDraw.Draw(covered).circle(end, width / 2, 255)
    page.paste(colour, mask=covered)


@dataclass(frozen=True)
class Stroke:
    tool: str  # "lines", "paint", "mask" or "eraser", which rubs out lines and paint
    points: Points
    ink: Any = None  # a paint's colour, or a mask's label. A mask with none is being erased.


@dataclass(frozen=True)
class Drawing:
    """It never changes, so undoing is going back to an earlier one."""

    photo: Image.Image | None = None
    strokes: tuple[Stroke, ...] = ()
    boxes: tuple[tuple[str, Box], ...] = ()

    def lines(self, size: Size, kind: str = "", width: int = 1) -> Image.Image:
        """The strokes, over the photo's map of that `kind`. One pixel wide, they are as in training."""
        page = Image.new("L", size)
        if self.photo and kind:
            page = extract_control(ImageOps.fit(self.photo, size), kind)
        for stroke in self.strokes:
            if stroke.tool == "lines":
                ImageDraw.Draw(page).line(scaled(stroke.points, size), 255, width, "curve")
            elif stroke.tool == "eraser":
                brush(page, stroke.points, 0, round(ERASER * min(size)))
        return page

    def paint(self, size: Size) -> Image.Image:
        page = Image.new("RGBA", size)
        for stroke in self.strokes:
            if stroke.tool == "paint":
                brush(page, stroke.points, stroke.ink, max(2, round(PAINT * min(size))))
            elif stroke.tool == "eraser":
                brush(page, stroke.points, (0, 0, 0, 0), round(ERASER * min(size)))
        return page

    def mask(self, size: Size) -> Image.Image:
        page = Image.new("L", size)
        for stroke in (stroke for stroke in self.strokes if stroke.tool == "mask"):
            if stroke.ink is None:
                brush(page, stroke.points, 0, round(ERASER * min(size)))
            else:
                ImageDraw.Draw(page).polygon(scaled(stroke.points, size), stroke.ink)
                brush(page, stroke.points, stroke.ink, max(1, min(size) // 32))
        return page

    def dragged(self, points: Points, name: str, most: int) -> "Drawing":
        """A drag from inside a box moves it, or removes it if it ends off the page. Any other makes a box."""
        start, end, boxes = np.array(points[0]), np.array(points[-1]), list(self.boxes)
        for i, (held, box) in reversed(list(enumerate(boxes))):
            low, high = np.reshape(box, (2, 2))
            if (low <= start).all() and (start <= high).all():
                moved = (np.array([low, high]) + np.clip(end - start, -low, 1 - high)).clip(0, 1)
                on_page = bool((end == end.clip(0, 1)).all())
                boxes[i : i + 1] = [(held, tuple(moved.ravel().tolist()))] * on_page
                return replace(self, boxes=tuple(boxes))
        corners = np.sort([start, end], axis=0).clip(0, 1)
        if np.ptp(corners, axis=0).min() < SMALLEST_BOX:
            raise InputError("Drag from one corner of the box to the opposite one.")
        if len(boxes) >= most:
            raise InputError(
                f"This model draws at most {most} objects. Drag a box off the page to remove it."
            )
        return replace(self, boxes=(*boxes, (name, tuple(corners.ravel().tolist()))))

    def page(self, tool: str, size: Size) -> Image.Image:
        """What the person who draws sees."""
        if tool == "mask":
            return coloured(self.mask(size))
        if tool == "boxes":
            return show_layout(self.boxes, size)
        page = Image.new("RGB", size, "white")
        page = Image.blend(ImageOps.fit(self.photo, size), page, 0.4) if self.photo else page
        page.paste(paint := self.paint(size), mask=paint)
        page.paste("black", mask=self.lines(size, width=3))
        return page


def show_layout(layout: Sequence[tuple[str, Box]], size: Size = (160, 160)) -> Image.Image:
    """Named boxes on a pale page, each in the colour that its name starts with, if it has one."""
    page = Image.new("RGB", size, "#f2f2f2")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(max(8, min(size) // 12))
    for name, box in layout:
        colour, (x0, y0, x1, y1) = name.partition(" ")[0], np.multiply(box, 2 * size).tolist()
        pen.rectangle((x0, y0, x1, y1), outline=colour if colour in ImageColor.colormap else "black", width=3)
        pen.multiline_text(
            ((x0 + x1) / 2, (y0 + y1) / 2), name.replace(" ", "\n"), "black", font, "mm", align="center"
        )
    return page

"""The sketchpad's controls, and what each of them does."""

import html
import io
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import ipywidgets as w
from PIL import Image

from ...common.errors import InputError
from ...common.images import Size, flatten, open_image
from ...controls.palettes import label_colour
from ...datasets.scenes import SEG_LABELS
from ...pipeline.frido import FridoPipeline
from ...pipeline.loading import load
from .drawing import ERASER, PAINT, Drawing, Points, Stroke
from .examples import EXAMPLES
from .result import Result, from_boxes, from_strokes, line_kinds
from .widgets import Canvas, PhotoButton, png

SIZES = {f"{x}x{y}": (x, y) for x, y in ((64, 64), (80, 80), (96, 96), (96, 64), (64, 96), (128, 128))}
PANEL = 256  # pixels on the screen, for the shorter side
PAINTS = {"red": "#d21e28", "green": "#3c8228", "yellow": "#f0c814", "orange": "#f0821e", "pink": "#eb82b4"}
PAINTS |= {"purple": "#8246b4", "white": "#ebebeb", "sky": "#78aae6", "brown": "#5a3c1e", "dark": "#141e14"}
HINTS = {
    "lines": "Draw an outline, or upload a photo.",
    "paint": "Pick a colour and dab it inside an outline. It fills up to the lines.",
    "mask": "Pick a shape and draw around an area to fill it. The prompt names the objects, left to right.",
    "boxes": "Pick an object and drag a box. Drag a box to move it, or off the page to remove it.",
}


def sketchpad(model: str | os.PathLike[str] = "clothes") -> "Sketchpad":
    """Make this a cell's last line. `model` is a bundled name or a run folder; the others are in a menu."""
    return Sketchpad(os.fspath(model))


class Sketchpad(w.VBox):
    def __init__(self, model: str) -> None:
        self.load, self.history, self.seed, self.busy = cache(load), [Drawing()], 0, False
        self.made: Result | None = None
        self.load(model)  # a wrong name is the caller's mistake, so it is raised
        self.model = w.Dropdown(
            options=[*dict.fromkeys([*EXAMPLES, model])], value=model, description="model"
        )
        self.size = w.Dropdown(options=list(SIZES), value="80x80", description="size")
        self.tool, self.brush = w.Dropdown(description="draw"), w.Dropdown(description="with")
        self.choice = w.Dropdown(description="prompt")
        self.text = w.Text(description="prompt", continuous_update=False)
        # A slider rounds a typed number to its step.
        self.strength = w.FloatSlider(1, max=1, step=0.01, description="strength", continuous_update=False)
        self.eraser = w.ToggleButton(description="Eraser", layout={"width": "90px"})
        self.upload = PhotoButton()
        self.canvas, self.seen, self.result = Canvas(), w.Image(), w.Image()
        self.legend, self.message = w.HTML(), w.HTML()
        self.result.add_class("minicontrolar-picture")

        actions = {"Undo": self.undo, "Clear": self.clear, "New seed": self.new_seed, "Save": self.save}
        self.buttons = {name: w.Button(description=name, layout={"width": "90px"}) for name in actions}
        for name, action in actions.items():
            self.buttons[name].on_click(lambda _, action=action: self.attempt(action))
        changes = {self.model: self.change_model, self.tool: self.change_tool}
        for control in (self.model, self.tool, self.size, self.choice, self.text, self.strength):
            control.observe(lambda change: self.attempt(changes.get(change.owner, lambda: None)), "value")
        for control in (self.brush, self.eraser):
            control.observe(lambda _: self.set_pen(), "value")
        self.canvas.on_msg(lambda _, content, data: self.attempt(lambda: self.add_stroke(content["points"])))
        self.upload.on_msg(
            lambda _, content, data: self.attempt(lambda: self.take_photo(content["name"], data))
        )

        panels = {"you draw": self.canvas, "the model draws": self.result, "the model sees": self.seen}
        rows = [
            [self.model, self.choice, self.text, self.size],
            [self.tool, self.brush, self.strength, self.legend],
            [self.eraser, *self.buttons.values(), self.upload],
            [
                w.VBox([w.Label(title), panel], layout={"margin": "0 8px 0 0"})
                for title, panel in panels.items()
            ],
        ]
        super().__init__([*(w.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows), self.message])
        self.attempt(self.change_model)

    @property
    def pipe(self) -> Any:
        return self.load(self.model.value)

    @property
    def drawing(self) -> Drawing:
        return self.history[-1]

    @property
    def picture(self) -> Image.Image | None:
        """The picture of the drawing as it is now. After an error there is none."""
        return self.made.picture if self.made else None

    @property
    def control(self) -> Image.Image | None:
        """What the model saw."""
        return self.made.control if self.made else None

    @property
    def on_screen(self) -> Size:
        width, height = SIZES[self.size.value]
        return PANEL * width // min(width, height), PANEL * height // min(width, height)

    def attempt(self, action: Callable[[], str | None]) -> None:
        """Act, and draw again. Jupyter hides a callback's errors in a log, so they are shown here."""
        if self.busy:  # the action itself changed a control
            return
        self.busy = True
        try:
            try:
                said = action()
            finally:
                self.set_pen()
                self.canvas.show(self.drawing.page(self.tool.value, self.on_screen))
            self.message.value = html.escape(said or self.generate())
        except Exception as error:
            words = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.message.value = f'<b role="alert" style="color: #c62828">{html.escape(words)}</b>'
        finally:
            self.result.layout.visibility = self.seen.layout.visibility = "visible" if self.made else "hidden"
            self.busy = False

    def set_pen(self) -> None:
        """How the browser shows a stroke in progress."""
        tool = self.tool.value
        if tool == "boxes":
            self.canvas.pen = {"colour": "black", "width": 3, "boxes": [box for _, box in self.drawing.boxes]}
        elif self.eraser.value:
            self.canvas.pen = {"colour": "#ffffffcc", "width": ERASER * PANEL}
        elif tool == "paint":
            self.canvas.pen = {"colour": self.brush.value, "width": PAINT * PANEL}
        else:
            self.canvas.pen = {"colour": "black", "width": 3}

    def generate(self) -> str:
        size, tool, self.made = SIZES[self.size.value], self.tool.value, None
        if tool == "boxes":
            made = from_boxes(self.pipe, self.drawing, size, self.seed)
        else:
            prompt = self.text.value if self.pipe.prompts.text else self.choice.value
            settings = {"prompt": prompt, "strength": self.strength.value, "seed": self.seed}
            made = from_strokes(self.pipe, self.drawing, tool, size, **settings)
        self.seen.value = png(made.seen().resize(self.on_screen, Image.Resampling.NEAREST))
        self.result.value = png(made.picture.resize(self.on_screen, Image.Resampling.BICUBIC))
        self.made = made
        return made.warning or f"{HINTS[tool]} Seed {self.seed}."

    def change_model(self) -> None:
        card, self.made = self.pipe.card, None
        first, example = EXAMPLES.get(self.model.value, ("", Drawing()))
        if len(self.history) == 1:  # nobody has drawn yet
            self.history = [example]
        if isinstance(self.pipe, FridoPipeline):
            tools, prompt = ["boxes"] * ("layout" in card.kinds), None
        else:
            tools = ["mask"] * ("seg" in card.control_kinds) + ["lines"] * bool(line_kinds(self.pipe))
            tools += ["paint"] * ("lines" in tools and "colour" in card.control_kinds)
            prompt = self.text if self.pipe.prompts.text else self.choice
            self.text.value, self.choice.options = first, card.classes
            self.choice.value = first if first in card.classes else card.classes[0]
        if not tools:
            raise InputError(
                "This model takes no lines, mask or layout, so there is nothing to draw. Pick another."
            )
        self.tool.options = tools
        self.tool.value = tools[0]
        show_only([prompt, self.strength] if prompt else [], self.text, self.choice, self.strength)
        self.change_tool()

    def change_tool(self) -> None:
        tool, card = self.tool.value, self.pipe.card
        if tool == "mask":
            names = (
                SEG_LABELS
                if "reading" not in card.training
                else [f"label {n}" for n in range(card.seg_labels)]
            )
            self.brush.options = [(name, label) for label, name in enumerate(names)]
            self.brush.index = min(1, len(names) - 1)
            squares = (
                f'<span style="color: {label_colour(n)}">&#9632;</span> {name}'
                for n, name in enumerate(names[:8])
            )
            self.legend.value = " &nbsp; ".join(squares)
        elif tool == "paint":
            self.brush.options = list(PAINTS.items())
            self.brush.index = 0
        elif tool == "boxes":
            self.brush.options = card.objects
            self.brush.index = 0
        wanted = {"lines": [self.upload], "mask": [self.brush, self.legend]}.get(tool, [self.brush])
        wanted += [self.eraser] * (tool != "boxes")
        show_only(wanted, self.upload, self.brush, self.legend, self.eraser)
        self.eraser.value = False

    def add_stroke(self, points: Points) -> None:
        now, tool = self.drawing, self.tool.value
        if tool == "boxes":
            self.history.append(now.dragged(points, self.brush.value, self.pipe.card.most_objects))
            return
        stroke = Stroke(tool, points, self.brush.value)
        if self.eraser.value:
            stroke = Stroke("mask" if tool == "mask" else "eraser", points)
        self.history.append(replace(now, strokes=(*now.strokes, stroke)))

    def take_photo(self, name: str, buffers: list[bytes]) -> None:
        if not buffers:
            raise InputError(f"{name} is over 8 MB, and the browser cannot shrink it. Save it as a JPEG.")
        data = io.BytesIO(buffers[0])
        data.name = name  # for the error message
        photo = flatten(open_image(data, at_least=2 * PANEL))
        photo.thumbnail((4 * PANEL, 4 * PANEL))
        masks = tuple(stroke for stroke in self.drawing.strokes if stroke.tool == "mask")
        self.history.append(replace(self.drawing, photo=photo, strokes=masks))

    def undo(self) -> None:
        self.history = self.history[:-1] or self.history

    def clear(self) -> None:
        self.history.append(Drawing())

    def new_seed(self) -> None:
        self.seed += 1

    def save(self) -> str:
        if self.made is None:
            raise InputError("This drawing has no picture, so nothing was saved.")
        return f"Saved {', '.join(map(str, self.made.save()))}, beside this notebook."


def show_only(shown: list[Any], *controls: Any) -> None:
    for control in controls:
        control.layout.display = None if control in shown else "none"

"""The lessons' figures."""

import copy
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Image as Encoded
from IPython.display import display
from matplotlib.ticker import MaxNLocator
from PIL import Image
from torch import Tensor

from ..common.images import sheet
from ..training import Budget, Report, Task, train
from .budgets import LessonBudget

# One colour for each method, in every lesson.
COLOURS = {
    "conditional decoding": "#0072b2",
    "no control": "#d55e00",
    "tokenizer": "#009e73",
    "depth and masks": "#56b4e9",
    "multi-resolution": "#e69f00",
    "ramp": "#0072b2",
    "no ramp": "#d55e00",
    "fixed grid, ramp": "#0072b2",
    "fixed grid, no ramp": "#d55e00",
    "true positions, no ramp": "#009e73",
    "transformer": "#0072b2",
    "mamba": "#cc79a7",
    "wavefront": "#332288",
    "prefilling": "#aa4499",
    "prefilling, equal time": "#cc6677",
    "add at three": "#0072b2",
    "add at one layer": "#56b4e9",
    "cross-attention": "#e69f00",
    "frozen": "#88ccee",
    "LoRA": "#117733",
    "full": "#0072b2",
    "CNN": "#0072b2",
    "DINOv2-S": "#117733",
    "DINOv2-S, redrawn": "#999933",
    "ControlAR": "#0072b2",
    "Frido": "#b8860b",
    "two scales": "#b8860b",
    "one scale": "#666666",
    "Frido, corner tokens": "#882255",
}
DPI = 80
FIRST_WEIGHTS: WeakKeyDictionary[Task, Any] = WeakKeyDictionary()  # of each task that has raced


def colours_for(names: Iterable[str]) -> list[str | None]:
    spare = iter(["#444444", "#999933", "#44aa99", "#882255"])
    return [COLOURS.get(name) or next(spare, None) for name in names]


def show(rows: Mapping[str, Sequence[Image.Image]], titles: Sequence[str] = (), inches: float = 1.35) -> None:
    """A grid of pictures, with a name for each row and a title for each column. No pixel is smoothed."""
    columns = max(len(row) for row in rows.values())
    aspect = min(4, max(image.width / image.height for row in rows.values() for image in row))
    page = (0.4 + columns * inches * aspect, 0.3 + len(rows) * inches)
    _, axes = plt.subplots(len(rows), columns, figsize=page, dpi=DPI, squeeze=False, layout="compressed")
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for line, (name, row) in zip(axes, rows.items()):
        line[0].set_ylabel(name, parse_math=False)
        for ax, image in zip(line, row):
            ax.imshow(image.convert("RGB"), interpolation="auto" if max(image.size) > 256 else "nearest")
    for ax, title in zip(axes[0], titles):
        ax.set_title(title, fontsize=10, parse_math=False)
    plt.show()


def overlay(wanted: Image.Image, found: Image.Image) -> Image.Image:
    """Two edge maps in one: white where they agree, orange where only wanted, blue where only found."""
    palette = np.array([[0, 0, 0], [255, 140, 0], [40, 130, 255], [255, 255, 255]], np.uint8)
    return Image.fromarray(palette[(np.asarray(wanted) > 127) + 2 * (np.asarray(found) > 127)])


def heatmaps(tables: Mapping[str, Tensor], xlabel: str, ylabel: str, diagonal: bool = False) -> None:
    """Matrices side by side. Exact zeros are white, so that "no influence" stands out from "a little"."""
    page = (4.2 * len(tables), 3.4)
    _, axes = plt.subplots(1, len(tables), figsize=page, dpi=DPI, squeeze=False, layout="constrained")
    for ax, (title, table) in zip(axes[0], tables.items()):
        shown = ax.imshow(np.ma.masked_equal(table.detach().float().cpu().numpy(), 0), cmap="viridis_r")
        plt.colorbar(shown, ax=ax, shrink=0.7)
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
        if diagonal:
            ax.axline((0, 0), slope=1, color="red", linewidth=1)
    plt.show()


def curves(lines: Mapping[str, Mapping[Any, float]], xlabel: str, ylabel: str) -> None:
    """A line for each name, through its points {x: y}."""
    _, ax = plt.subplots(figsize=(6.5, 3), dpi=DPI, layout="constrained")
    for (name, points), colour in zip(lines.items(), colours_for(lines)):
        ax.plot(list(points), list(points.values()), ".-", color=colour, label=name)
    ax.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, None))
    ax.legend(frameon=False)
    plt.show()


def animate(frames: Sequence[Image.Image], milliseconds: int = 80) -> None:
    """A GIF that rests on its last frame and then starts again."""
    data, durations = io.BytesIO(), [milliseconds] * (len(frames) - 1) + [2000]
    # With one palette for all frames, each stores only the pixels that changed.
    palette = sheet([[frames[0], frames[-1]]]).quantize(255)
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    frames[0].save(data, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    display(Encoded(data.getvalue()))


def watch(reports: Iterable[Report], budget: LessonBudget, name: str, beside: Sequence[str] = ()) -> None:
    """Run a training loop, redrawing its held-out loss against stored runs."""
    from .references import reference_curve  # here, so that the module can also be run as a script

    names = (name, *beside) if budget.name == "laptop" else ()  # other budgets are not comparable
    follow([name], zip(reports), {stored: curve for stored in names if (curve := reference_curve(stored))})


def race(tasks: Mapping[str, Task], budget: Budget) -> None:
    """Train the tasks side by side, on the same batches. Each race starts from their first weights.

    After an interrupt they all go back to their last common report, so that they can still be compared.
    """

    def weights() -> dict[Task, Any]:
        return {task: copy.deepcopy(task.networks.state_dict()) for task in tasks.values()}

    def restore(saved: Mapping[Task, Any]) -> None:
        for task in tasks.values():
            task.networks.eval().load_state_dict(saved[task])
            for optimizer in task.optimizers:
                optimizer.state.clear()

    def rounds() -> Iterator[Sequence[Report]]:
        for reports in zip(*(train(task, budget, reports=5, progress_bar=False) for task in tasks.values())):
            common.update(weights())
            yield reports

    FIRST_WEIGHTS.update(weights() | dict(FIRST_WEIGHTS))
    restore(FIRST_WEIGHTS)
    common = weights()
    try:
        follow(list(tasks), rounds(), {})
    except KeyboardInterrupt:
        restore(common)
        print("Stopped. Each model is as it was at the last step that all had reached.")


def frozen(function: FunctionType) -> FunctionType:
    """A copy for a widget. It keeps the notebook's globals as they are now, whatever later cells rename."""
    names = dict(function.__globals__)

    def rebound(old: FunctionType) -> FunctionType:
        return FunctionType(old.__code__, names, old.__name__, old.__defaults__, old.__closure__)

    own = [
        name
        for name, x in names.items()
        if isinstance(x, FunctionType) and x.__globals__ is function.__globals__
    ]
    names.update({name: rebound(names[name]) for name in own})
    return rebound(function)


def follow(
    runs: Sequence[str], rounds: Iterable[Sequence[Report]], stored: Mapping[str, list[list[float]]]
) -> None:
    figure, ax = plt.subplots(figsize=(6, 3), dpi=DPI, layout="constrained")
    plt.close(figure)  # it is displayed by hand below
    for name, curve in stored.items():
        ax.plot(*zip(*curve), "--", color=COLOURS[name], alpha=0.6, label=f"stored: {name}")
    lines = [ax.plot([], [], "o-", color=c, label=f"live: {n}")[0] for n, c in zip(runs, colours_for(runs))]
    ax.set(xlabel="step", ylabel="held-out loss")
    ax.legend(frameon=False)
    handle = display(figure, display_id=True)
    for reports in rounds:
        for line, r in zip(lines, reports):
            line.set_data(np.append(line.get_xdata(), r.step), np.append(line.get_ydata(), r.held_out_loss))
            ax.set_title(f"step {r.step}, {r.seconds:.0f} s, held-out loss {r.held_out_loss:.3f}")
            ax.relim()
            ax.autoscale_view()
            if handle:
                handle.update(figure)

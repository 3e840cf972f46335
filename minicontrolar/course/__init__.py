"""What the lessons use around the package: budgets, figures, a real photo and exercise checks."""

from ..datasets.samples import example_outline, example_photo, example_sketch
from .budgets import choose_budget
from .exercises import check
from .figures import animate, curves, frozen, heatmaps, overlay, race, show, watch
from .full_size import full_size_model
from .results import stored, stored_curves
from .sketch.drawing import show_layout

__all__ = [
    "animate",
    "check",
    "choose_budget",
    "curves",
    "example_outline",
    "example_photo",
    "example_sketch",
    "frozen",
    "full_size_model",
    "heatmaps",
    "overlay",
    "race",
    "show",
    "show_layout",
    "stored",
    "stored_curves",
    "watch",
]

"""What the lessons use around the package: budgets, figures, a real photo and exercise checks."""

from ..sketch.drawing import show_layout
from .budgets import as_pipeline, choose_budget
from .demo import example_outline, example_photo, example_sketch
from .exercises import check
from .figures import animate, curves, heatmaps, overlay, race, show, watch
from .results import stored, stored_curves

__all__ = [
    "animate",
    "as_pipeline",
    "check",
    "choose_budget",
    "curves",
    "example_outline",
    "example_photo",
    "example_sketch",
    "heatmaps",
    "overlay",
    "race",
    "show",
    "show_layout",
    "stored",
    "stored_curves",
    "watch",
]

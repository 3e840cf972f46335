"""What the lessons use around the package: budgets, figures, a real photo and exercise checks."""

from .budgets import choose_budget
from .demo import example_photo, example_sketch
from .exercises import check
from .figures import heatmaps, overlay, show, watch

__all__ = [
    "check",
    "choose_budget",
    "example_photo",
    "example_sketch",
    "heatmaps",
    "overlay",
    "show",
    "watch",
]

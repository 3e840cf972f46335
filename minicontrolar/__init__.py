"""Controllable image generation, small enough to read. Start with `load("flowers").generate("daisy")`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .common.errors import InputError
    from .common.images import read_image
    from .controls import extract_control, read_control
    from .course.sketch.pad import sketchpad
    from .datasets.scenes import scene
    from .experiments.compare import compare
    from .pipeline.loading import load
    from .released import load_released
    from .variants.plugins import register

__all__ = [
    "InputError",
    "compare",
    "extract_control",
    "load",
    "load_released",
    "read_control",
    "read_image",
    "register",
    "scene",
    "sketchpad",
]

_HOMES = {
    "InputError": "common.errors",
    "compare": "experiments.compare",
    "extract_control": "controls",
    "load": "pipeline",
    "load_released": "released",
    "read_control": "controls",
    "read_image": "common.images",
    "register": "variants.plugins",
    "scene": "datasets.scenes",
    "sketchpad": "course.sketch.pad",
}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, so each name is imported when it is first used.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__

"""Controllable image generation, small enough to read. Start with `load("flowers").generate("daisy")`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .controls import extract_control, read_control
    from .datasets.scenes import scene
    from .errors import InputError
    from .images import read_image
    from .loading import load
    from .released import load_released
    from .sketch.pad import sketchpad

__all__ = [
    "InputError",
    "extract_control",
    "load",
    "load_released",
    "read_control",
    "read_image",
    "scene",
    "sketchpad",
]

_HOMES = {
    "InputError": "errors",
    "extract_control": "controls",
    "load": "loading",
    "load_released": "released",
    "read_control": "controls",
    "read_image": "images",
    "scene": "datasets.scenes",
    "sketchpad": "sketch.pad",
}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, so each name is imported when it is first used.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__

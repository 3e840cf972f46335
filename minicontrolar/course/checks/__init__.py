"""One check for each exercise. Each tries small fixed inputs, and raises `Wrong` with a hint."""

from . import controlar, frido, from_scratch, own_pictures
from .tools import CHECKS, Wrong

__all__ = ["CHECKS", "Wrong", "controlar", "frido", "from_scratch", "own_pictures"]

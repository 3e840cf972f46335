"""Every experiment, by name."""

from . import photos
from .design import Declaration

EXPERIMENTS: dict[str, Declaration] = photos.ON_SCENES | photos.EXPERIMENTS

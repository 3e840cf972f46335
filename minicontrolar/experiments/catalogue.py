"""Every experiment, by name."""

from . import controlar, frido
from .design import Declaration

EXPERIMENTS: dict[str, Declaration] = controlar.EXPERIMENTS | frido.EXPERIMENTS

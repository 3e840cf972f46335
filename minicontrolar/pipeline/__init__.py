"""Prompts and pictures in, pictures out. `load` returns a pipeline of either method."""

from .base import Pipeline
from .controlar import Card, ControlARPipeline
from .frido import FridoCard, FridoPipeline
from .loading import load

__all__ = ["Card", "ControlARPipeline", "FridoCard", "FridoPipeline", "Pipeline", "load"]

"""The authors' released LlamaGen and ControlAR files, run through our transformer, fusion and sampler."""

from .pipeline import load_released

__all__ = ["load_released"]

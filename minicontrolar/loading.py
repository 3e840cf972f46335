"""`minicontrolar.load`: a model's name or folder -> a pipeline of the right method."""

import os
from typing import Any

import torch

from .devices import pick_device, pick_dtype
from .errors import InputError
from .frido.pipeline import FridoPipeline
from .model_folders import read_model
from .pipeline import Pipeline

METHODS: dict[str, Any] = {"controlar": Pipeline, "frido": FridoPipeline}


def load(
    name: str | os.PathLike[str] = "flowers",
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> Any:
    """Open a bundled model or a run folder. Without `device`, take CUDA, then Apple's GPU, then the CPU."""
    device, dtype = pick_device(device), pick_dtype(dtype)
    pipe = read_model(name, lambda config: METHODS[config.get("method", "controlar")].from_config(config))
    if isinstance(pipe, Pipeline):
        pipe.dtype = dtype
    elif dtype != torch.float32:
        raise InputError("A Frido model samples in float32 only. Leave out dtype.")
    for network in pipe.networks.values():
        network.to(device)
    return pipe

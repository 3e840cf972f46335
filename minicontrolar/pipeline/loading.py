"""`minicontrolar.load`: a model's name or folder -> a pipeline of the right method."""

import os
from typing import Any

import torch

from ..common.devices import pick_device, pick_dtype
from ..common.errors import InputError
from ..variants.fast_linear import set_dtype
from .controlar import ControlARPipeline
from .folders import read_model
from .frido import FridoPipeline

METHODS: dict[str, Any] = {"controlar": ControlARPipeline, "frido": FridoPipeline}


def load(
    name: str | os.PathLike[str] = "flowers",
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> Any:
    """Open a bundled model or a run folder. Without `device`, take CUDA, then Apple's GPU, then the CPU."""
    device, dtype = pick_device(device), pick_dtype(dtype)
    pipe = read_model(name, lambda config: METHODS[config.get("method", "controlar")].from_config(config))
    if isinstance(pipe, ControlARPipeline):
        set_dtype(pipe.generator, dtype)
    elif dtype != torch.float32:
        raise InputError("A Frido model samples in float32 only. Leave out dtype.")
    for network in pipe.networks.values():
        network.to(device)
    return pipe

"""Hiding a picture's tokens from the model in training. It is not in the paper.

A token can copy its colour from a neighbour, so the loss hardly rewards reading a colour word or a stroke of
paint. With the neighbours hidden, those are all that there is to go by.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from ..model import Generator


def blindfold(model: Generator, share: float, rng: np.random.Generator) -> RemovableHandle:
    """Inside a `with`, a `share` of the pictures read "no token" in 80% of their slots or more."""

    def hide(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        b, n, _ = inputs[0].shape
        hidden = rng.uniform(0.8, 1.1, (b, 1, 1)) * (rng.random((b, 1, 1)) < share)
        return inputs[0] * torch.from_numpy(rng.random((b, n, 1)) >= hidden).to(inputs[0])

    return model.embedding.register_forward_pre_hook(hide)

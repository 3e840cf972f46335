"""Maps as the control encoder takes them. Each kind has its own input channels, so one encoder serves all."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..common.errors import InputError, look_up
from .kinds import KINDS
from .palettes import UNLABELLED

Maps = Mapping[str, Image.Image]  # one picture's, by kind


def control_channels(kinds: Sequence[str], seg_labels: int) -> dict[str, int]:
    """A mask has one channel for each label."""
    return {k: seg_labels if k == "seg" else look_up(KINDS, k, "control kind").channels for k in kinds}


def control_bytes(maps: Maps, channels: Mapping[str, int]) -> Tensor:
    """Maps of one size, by kind -> (channels, height, width) from 0 to 255, with zeros for other kinds."""
    width, height = next(iter(maps.values())).size
    layers = {kind: np.zeros((height, width, count), np.uint8) for kind, count in channels.items()}
    for kind, control in maps.items():
        values = np.atleast_3d(np.asarray(control))
        layers[kind][:] = one_hot(values, channels[kind]) if kind == "seg" else values
    return torch.from_numpy(np.dstack(list(layers.values()))).permute(2, 0, 1).contiguous()


def one_hot(mask: np.ndarray, labels: int) -> np.ndarray:
    if unknown := [label for label in np.unique(mask).tolist() if labels <= label != UNLABELLED]:
        raise InputError(
            f"The mask has labels that this model lacks: {unknown}. "
            f"Use 0 to {labels - 1}, or {UNLABELLED} for unlabelled."
        )
    return 255 * (mask == np.arange(labels)).view(np.uint8)

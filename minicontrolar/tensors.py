"""Between Pillow images and the tensors that models take."""

from collections.abc import Sequence

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor

from .controls import UNLABELLED
from .errors import InputError


def to_tensor(images: Sequence[Image.Image]) -> Tensor:
    """RGB pictures of one size -> (b, 3, height, width) in [-1, 1]."""
    pixels = torch.from_numpy(np.stack([np.asarray(image) for image in images]))
    return rearrange(pixels, "b h w c -> b c h w") / 127.5 - 1


def to_images(pixels: Tensor) -> list[Image.Image]:
    """(b, 3, height, width) in [-1, 1] -> pictures. Without the clamp, bright pixels would wrap to black."""
    values = ((pixels.detach().float() + 1) * 127.5).round().clamp(0, 255).byte()
    return [Image.fromarray(array) for array in rearrange(values, "b c h w -> b h w c").cpu().numpy()]


def control_tensor(maps: Sequence[Image.Image], kind: str, seg_labels: int = 0) -> Tensor:
    """Control maps -> (b, channels, height, width) in [0, 1]. A mask has one channel for each label."""
    values = torch.from_numpy(np.stack([np.asarray(control) for control in maps]))[:, None]
    if kind != "seg":
        return values / 255
    unknown = [label for label in values.unique().tolist() if seg_labels <= label != UNLABELLED]
    if unknown:
        raise InputError(
            f"The mask has labels that this model lacks: {unknown}. "
            f"Use 0 to {seg_labels - 1}, or {UNLABELLED} for unlabelled."
        )
    return (values == torch.arange(seg_labels)[:, None, None]).float()

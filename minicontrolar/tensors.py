"""Between Pillow images and the tensors that models take."""

from collections.abc import Mapping, Sequence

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


def control_channels(kinds: Sequence[str], seg_labels: int) -> dict[str, int]:
    """Each kind has its own input channels, so one encoder serves all. A mask has one for each label."""
    return {kind: seg_labels if kind == "seg" else 1 for kind in kinds}


def control_bytes(control: Image.Image, kind: str, channels: Mapping[str, int]) -> Tensor:
    """One map -> (channels, height, width) from 0 to 255, with zeros in the other kinds' channels."""
    values = torch.from_numpy(np.array(control))[None]
    if kind == "seg":
        labels = channels[kind]
        if unknown := [label for label in values.unique().tolist() if labels <= label != UNLABELLED]:
            raise InputError(
                f"The mask has labels that this model lacks: {unknown}. "
                f"Use 0 to {labels - 1}, or {UNLABELLED} for unlabelled."
            )
        values = 255 * (values == torch.arange(labels)[:, None, None]).byte()
    return torch.cat(
        [values if name == kind else values.new_zeros(n, *values.shape[1:]) for name, n in channels.items()]
    )

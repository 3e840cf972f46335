"""Between Pillow images and the tensors that models take."""

from collections.abc import Sequence

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor


def to_tensor(images: Sequence[Image.Image]) -> Tensor:
    """RGB pictures of one size -> (b, 3, height, width) in [-1, 1]."""
    pixels = torch.from_numpy(np.stack([np.asarray(image) for image in images]))
    return rearrange(pixels, "b h w c -> b c h w") / 127.5 - 1


def to_images(pixels: Tensor) -> list[Image.Image]:
    """(b, 3, height, width) in [-1, 1] -> pictures. Without the clamp, bright pixels would wrap to black."""
    values = ((pixels.detach().float() + 1) * 127.5).round().clamp(0, 255).byte()
    return [Image.fromarray(array) for array in rearrange(values, "b c h w -> b h w c").cpu().numpy()]

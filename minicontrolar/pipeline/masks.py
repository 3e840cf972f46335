"""Redrawing part of a picture: which pixels, and which tokens must stay."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..common.images import DEEP_MODES, Picture, Size, flatten, open_image
from ..controls.lines import rescale
from ..sampling import FREE


def read_mask(source: Picture, size: Size) -> Image.Image:
    """255 where the mask is bright, or where a dark stroke lies on a transparent ground; otherwise 0."""
    image = open_image(source)
    deep = image.mode in DEEP_MODES
    values = np.nan_to_num(np.asarray(image)) if deep else np.asarray(flatten(image, "black")).max(2)
    if not values.any() and image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
        values = alpha if alpha.min() < 255 else values
    return Image.fromarray(255 * rescale(values > values.max() / 2, size).view(np.uint8))


def outside(tokens: Tensor, mask: Image.Image, stride: int) -> Tensor:
    """Tokens (b, h, w), with FREE for each that the mask touches."""
    touched = F.max_pool2d(torch.from_numpy(np.array(mask, np.float32))[None], stride, ceil_mode=True)
    return tokens.masked_fill(touched.to(tokens.device) > 0, FREE)

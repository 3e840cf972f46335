"""Control map -> control tokens: one vector for each cell of the token grid (ControlAR, section 3.3).

An encoder sees the whole map at once, so a control token can describe what has not been drawn yet.
All take (b, channels, h * stride, w * stride) in [0, 1] and return (b, h * w, width), row by row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .common.layers import ResidualBlock
from .common.pretrained import timm_model


class CNNEncoder(nn.Module):
    """A fine path says where the lines run; a coarse path with a wide view says what they enclose."""

    def __init__(self, channels: int, stride: int, width: int = 96) -> None:
        super().__init__()
        self.width = width
        self.patches = nn.Conv2d(channels, width, 2 * stride, stride, padding=stride // 2)
        self.fine = ResidualBlock(width)
        self.coarse = nn.Sequential(
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            ResidualBlock(width),
            ResidualBlock(width, dilation=2),
            ResidualBlock(width, dilation=3),
        )
        self.norm = nn.LayerNorm(width)

    def merge(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return fine + coarse

    def forward(self, control: Tensor) -> Tensor:
        fine = self.fine(self.patches(control))
        h, w = fine.shape[-2:]
        coarse = F.interpolate(self.coarse(fine), scale_factor=2)[..., :h, :w]
        return self.norm(rearrange(self.merge(fine, coarse), "b c h w -> b (h w) c"))


class ViTEncoder(nn.Module):
    """The paper's choice: a Vision Transformer from timm, with one patch for each image token."""

    def __init__(self, name: str, channels: int, stride: int) -> None:
        super().__init__()
        self.new_vit = partial(timm_model, name, in_chans=channels, num_classes=0, dynamic_img_size=True)
        self.vit = self.new_vit(pretrained=False)
        self.width, self.stride = self.vit.embed_dim, stride

    def load_pretrained(self) -> None:
        """Only a new run needs this download. A saved model brings its own weights."""
        self.vit = self.new_vit(pretrained=True)

    def forward(self, control: Tensor) -> Tensor:
        # A patch has 14 or 16 pixels whatever our stride is, so scale the map until the two grids agree.
        patch = self.vit.patch_embed.patch_size[0]
        control = F.interpolate(control, [side // self.stride * patch for side in control.shape[-2:]])
        return self.vit.forward_features(2 * control - 1)[:, self.vit.num_prefix_tokens :]


ENCODERS: dict[str, Callable[..., Any]] = {
    "cnn": CNNEncoder,
    "small-cnn": partial(CNNEncoder, width=32),
    "vit-s": partial(ViTEncoder, "vit_small_patch16_224.augreg_in21k_ft_in1k"),
    "dinov2-s": partial(ViTEncoder, "vit_small_patch14_dinov2.lvd142m"),
    "dinov2-b": partial(ViTEncoder, "vit_base_patch14_dinov2.lvd142m"),
}

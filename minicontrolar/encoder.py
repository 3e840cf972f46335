"""Control map -> control tokens: one vector for each cell of the token grid (ControlAR, section 3.3).

An encoder sees the whole map at once, so a control token can describe what has not been drawn yet.
All take (b, channels, h * stride, w * stride) in [0, 1] and return (b, h * w, width), row by row.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .layers import ResidualBlock
from .pretrained import timm_model


def level(x: Tensor) -> Tensor:
    """Give each cell's features (b, channels, h, w) a root mean square of 1."""
    return F.normalize(x.float(), dim=1) * x.shape[1] ** 0.5


class Survey(nn.Module):
    """Tells each cell what share of the map's content lies left of it and above it.

    A caption names objects from left to right, and no convolution sees far enough to count them.
    """

    def __init__(self, width: int, views: int = 8) -> None:
        super().__init__()
        self.interest = nn.Conv2d(width, views, 1)
        self.report = nn.Sequential(nn.Conv2d(2 * views, width, 1), nn.GELU(), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = level(x)
        interest = self.interest(x).flatten(2).softmax(-1).unflatten(2, x.shape[2:])
        left, above = interest.sum(2, keepdim=True).cumsum(3), interest.sum(3, keepdim=True).cumsum(2)
        return x + self.report(8 * torch.cat(torch.broadcast_tensors(left, above), dim=1) - 4)


class CNNEncoder(nn.Module):
    """A fine path says where the lines run; a coarse path with a wide view says what they enclose."""

    def __init__(
        self, channels: int, stride: int, pretrained: bool = False, width: int = 96, survey: bool = False
    ) -> None:
        super().__init__()
        self.width, self.survey = width, survey
        self.patches = nn.Conv2d(channels, width, 2 * stride, stride, padding=stride // 2)
        self.fine = ResidualBlock(width)
        self.coarse = nn.Sequential(
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            ResidualBlock(width),
            ResidualBlock(width, dilation=2),
            ResidualBlock(width, dilation=3),
            Survey(width) if survey else nn.Identity(),
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, control: Tensor) -> Tensor:
        x = self.fine(self.patches(control))
        context = F.interpolate(self.coarse(x), scale_factor=2)[..., : x.shape[-2], : x.shape[-1]]
        if self.survey:  # finding words rewards the wide view, which would grow until it drowned the fine one
            x, context = level(x), level(context)
        return self.norm(rearrange(x + context, "b c h w -> b (h w) c"))


class ViTEncoder(nn.Module):
    """The paper's choice: a Vision Transformer from timm, with one patch for each image token."""

    def __init__(
        self, name: str, channels: int, stride: int, pretrained: bool = False, redraw: bool = False
    ) -> None:
        super().__init__()
        self.vit = timm_model(name, pretrained, in_chans=channels, num_classes=0, dynamic_img_size=True)
        self.width, self.stride = self.vit.embed_dim, stride
        for layer in self.vit.modules():  # the authors' code does this, as its initialiser runs last
            if redraw and isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    def forward(self, control: Tensor) -> Tensor:
        # A patch has 14 or 16 pixels whatever our stride is, so scale the map until the two grids agree.
        patch = self.vit.patch_embed.patch_size[0]
        control = F.interpolate(control, [side // self.stride * patch for side in control.shape[-2:]])
        return self.vit.forward_features(2 * control - 1)[:, self.vit.num_prefix_tokens :]


class WaveEncoder(nn.Module):
    """For the grayscale ramp, whose neighbouring cells differ only slightly. Sine waves pull them apart."""

    def __init__(self, channels: int, stride: int, pretrained: bool = False, width: int = 32) -> None:
        super().__init__()
        self.width, self.stride = width, stride
        self.speeds = nn.Conv2d(channels, width, 1)
        self.neighbours = nn.Conv2d(width, width, (1, 3), padding="same")
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.speeds.weight, std=15)

    def forward(self, control: Tensor) -> Tensor:
        with torch.autocast(control.device.type, enabled=False):  # bf16 is too coarse for the phases
            waves = self.speeds(F.avg_pool2d(control, self.stride) - 0.5).sin()
        return self.norm(rearrange(self.neighbours(waves), "b c h w -> b (h w) c"))


ENCODERS: dict[str, Callable[..., CNNEncoder | ViTEncoder | WaveEncoder]] = {
    "cnn": CNNEncoder,
    "small-cnn": partial(CNNEncoder, width=32),
    "survey-cnn": partial(CNNEncoder, width=64, survey=True),
    "waves": WaveEncoder,
    "vit-s": partial(ViTEncoder, "vit_small_patch16_224.augreg_in21k_ft_in1k"),
    "dinov2-s": partial(ViTEncoder, "vit_small_patch14_dinov2.lvd142m"),
    "dinov2-s-redrawn": partial(ViTEncoder, "vit_small_patch14_dinov2.lvd142m", redraw=True),
    "dinov2-b": partial(ViTEncoder, "vit_base_patch14_dinov2.lvd142m"),
}

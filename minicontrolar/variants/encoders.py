"""Control encoders beyond the paper's two."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ..common.layers import rms_norm
from ..encoder import CNNEncoder, ViTEncoder


class Survey(nn.Module):
    """Tells each cell what share of the map's content lies left of it and above it.

    A caption names objects from left to right, and no convolution sees far enough to count them.
    """

    def __init__(self, width: int, views: int = 8) -> None:
        super().__init__()
        self.interest = nn.Conv2d(width, views, 1)
        self.report = nn.Sequential(nn.Conv2d(2 * views, width, 1), nn.GELU(), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = rms_norm(x)
        interest = self.interest(x).flatten(2).softmax(-1).unflatten(2, x.shape[2:])
        left = interest.sum(2, keepdim=True).cumsum(3)
        above = interest.sum(3, keepdim=True).cumsum(2)
        return x + self.report(8 * torch.cat(torch.broadcast_tensors(left, above), dim=1) - 4)


class SurveyEncoder(CNNEncoder):
    def __init__(self, channels: int, stride: int, width: int = 64) -> None:
        super().__init__(channels, stride, width)
        self.coarse.append(Survey(width))

    def merge(self, fine: Tensor, coarse: Tensor) -> Tensor:
        # Finding words rewards the wide view, which would grow until it drowned the fine one.
        return rms_norm(fine) + rms_norm(coarse)


class WaveEncoder(nn.Module):
    """For the grayscale ramp, whose neighbouring cells differ only slightly. Sine waves pull them apart."""

    def __init__(self, channels: int, stride: int, width: int = 32) -> None:
        super().__init__()
        self.width, self.stride = width, stride
        self.freqs = nn.Conv2d(channels, width, 1)
        self.neighbours = nn.Conv2d(width, width, (1, 3), padding="same")
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.freqs.weight, std=15)

    def forward(self, control: Tensor) -> Tensor:
        with torch.autocast(control.device.type, enabled=False):  # bf16 is too coarse for the phases
            waves = self.freqs(F.avg_pool2d(control, self.stride) - 0.5).sin()
        return self.norm(rearrange(self.neighbours(waves), "b c h w -> b (h w) c"))


class ReinitialisedViT(ViTEncoder):
    """As in the authors' code, whose initialiser runs last and overwrites the pretrained linear layers."""

    def load_pretrained(self) -> None:
        super().load_pretrained()
        for layer in self.vit.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

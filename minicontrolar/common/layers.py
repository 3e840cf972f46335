"""Small pieces that the networks of both methods share. Axes: b pictures, c channels, (h, w) a grid."""

import torch.nn.functional as F
from torch import Tensor, nn


class ResidualBlock(nn.Module):
    """Two convolutions. No norm layer: statistics over the picture would tie it to one size."""

    def __init__(self, width: int, kernel: int = 3, dilation: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, kernel, padding="same", dilation=dilation)
        self.second = nn.Conv2d(width, width, kernel, padding="same")
        nn.init.zeros_(self.second.weight)  # start as the identity

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(F.silu(x))))


def pad_to_grid(pixels: Tensor, stride: int, mode: str = "constant") -> Tensor:
    """Extend the right and bottom sides to a whole number of tokens."""
    height, width = pixels.shape[-2:]
    return F.pad(pixels, (0, -width % stride, 0, -height % stride), mode)


def rms_norm(x: Tensor) -> Tensor:
    """Give each cell of (b, c, h, w) a root mean square of 1."""
    return F.normalize(x.float(), dim=1) * x.shape[1] ** 0.5

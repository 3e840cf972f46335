"""The convolutional block that the tokenizer and the control encoder share."""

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

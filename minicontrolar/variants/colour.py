"""The colour control's own way into the control tokens. It is not in the paper.

Sent through the encoder with the edges, colours were drowned by them. Paint is (b, 4, height, width): red,
green and blue, each times alpha, and then alpha. So zeros mean "not painted".
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

REACH, FADING = 24, 0.93  # in half-tokens, and for each of them


def spread(paint: Tensor, lines: Tensor) -> Tensor:
    """Let paint flow outwards, fading as it goes. It flows onto a line (b, 1, height, width), but not off."""
    for _ in range(REACH):
        source = F.pad(paint * (1 - lines), (1, 1, 1, 1))
        source = torch.cat([source, source[:, 3:] > 0], dim=1)  # to count the painted neighbours
        around = (
            source[..., :-2, 1:-1] + source[..., 2:, 1:-1] + source[..., 1:-1, :-2] + source[..., 1:-1, 2:]
        )
        paint = torch.where(paint[:, 3:] > 0, paint, FADING * around[:, :4] / around[:, 4:].clamp(min=1))
    return paint


class ColourPath(nn.Module):
    """With no biases, no paint gives no addition."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.half_token = stride // 2
        self.direct = nn.Conv2d(32, width, 1, bias=False)
        self.around = nn.Conv2d(32, width, 3, padding=1, bias=False)
        self.out = nn.Conv2d(width, width, 3, padding=1, bias=False)

    def forward(self, paint: Tensor, lines: Tensor) -> Tensor:
        """Paint and a map of lines -> an addition to each control token (b, n, width)."""
        paint = F.avg_pool2d(paint, self.half_token)
        both = torch.stack([paint, spread(paint, F.max_pool2d(lines, self.half_token))], dim=1)
        colour, alpha = both.split([3, 1], dim=2)
        x = F.pixel_unshuffle(torch.cat([5 * (colour - 0.45 * alpha), alpha], dim=2).flatten(1, 2), 2)
        return (self.direct(x) + self.out(F.gelu(self.around(x)))).flatten(2).mT

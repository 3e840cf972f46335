"""The condition's tokens -> the vectors that the U-Net attends to. A small transformer, not pretrained."""

import torch
from torch import Tensor, nn

from .conditions import SYMBOLS

FREQS = 6


def fourier(values: Tensor) -> Tensor:
    """Fractions (..., k) -> (..., 2 * FREQS * k). The product of two such vectors measures nearness."""
    freqs = torch.pi * 1.7 ** torch.arange(FREQS, device=values.device)
    angles = (values[..., None] * freqs).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class ConditionEncoder(nn.Module):
    def __init__(self, symbols: int, width: int, depth: int = 2) -> None:
        super().__init__()
        self.symbols = nn.Embedding(symbols + 1, width, padding_idx=0)
        self.boxes = nn.Linear(2 * FREQS * 6, width, bias=False)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.symbols.weight.data *= 0.3

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """`Vocabulary.encode`'s tables (b, n, _) -> vectors (b, n, width), and a mask without padding."""
        tokens = tokens[:, : int(tokens[..., 0].count_nonzero(1).max())]
        symbols, boxes = tokens[..., :SYMBOLS].long(), tokens[..., SYMBOLS:]
        mask = symbols[..., 0] > 0
        centres = (boxes[..., :2] + boxes[..., 2:]) / 2
        with torch.autocast(tokens.device.type, enabled=False):  # too small to gain from bf16
            x = self.symbols(symbols).sum(2)
            x = x + self.boxes(fourier(torch.cat([boxes, centres], dim=-1))) * (boxes[..., 2:3] > 0)
            for layer in self.layers:
                x = layer(x, src_key_padding_mask=~mask)
            return self.norm(x), mask

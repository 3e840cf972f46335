"""The U-Net's blocks. Each has `prepare` for what is fixed during a stage, and `forward` for a step.

Axes: b pictures, c channels, (h, w) the block's grid, n condition tokens.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ..backbones.attention import attention

GUIDE_WIDTH, HEAD_WIDTH, PLACE_WIDTH = 16, 32, 24


@dataclass(frozen=True)
class Known:
    """What one level of the U-Net knows before the first step."""

    context: Tensor  # (b, n, _) the encoded condition
    mask: Tensor  # (b, n) which of its tokens are not padding
    guide: Tensor | None  # (b, GUIDE_WIDTH, h, w) the coarser scales, if there are any
    places: Tensor  # (h * w, PLACE_WIDTH) where each cell lies


class Modulation(nn.Module):
    """Coarse-to-fine modulation (CFM): the coarser scales set a norm's gain and bias at each cell."""

    def __init__(self, width: int, modulated: bool) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(8, width)
        if modulated:
            self.hidden = nn.Conv2d(GUIDE_WIDTH, 24, 3, padding=1)
            self.maps = nn.Conv2d(24, 2 * width, 3, padding=1)

    def prepare(self, known: Known) -> tuple[Tensor, Tensor] | None:
        if known.guide is None:
            return None
        gamma, beta = self.maps(F.relu(self.hidden(known.guide))).chunk(2, dim=1)
        return 1 + gamma, beta

    def forward(self, x: Tensor, maps: tuple[Tensor, Tensor] | None) -> Tensor:
        if maps is None:
            return self.norm(x)
        gain, bias = maps  # guidance doubles the batch, and both halves share them
        return bias.addcmul(self.norm(x).unflatten(0, (-1, len(gain))), gain).flatten(0, 1)


class Residual(nn.Module):
    def __init__(self, width: int, time_width: int, modulated: bool) -> None:
        super().__init__()
        self.first_norm, self.second_norm = Modulation(width, modulated), Modulation(width, modulated)
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.time_proj = nn.Linear(time_width, width)
        nn.init.zeros_(self.second.weight)

    def prepare(self, known: Known) -> tuple[object, ...]:
        return self.first_norm.prepare(known), self.second_norm.prepare(known)

    def forward(self, x: Tensor, time_emb: Tensor, first: object, second: object) -> Tensor:
        inner = self.first(F.silu(self.first_norm(x, first))) + self.time_proj(time_emb)[..., None, None]
        return x + self.second(F.silu(self.second_norm(inner, second)))


def heads(x: Tensor) -> Tensor:
    return rearrange(x, "b n (heads e) -> b heads n e", e=HEAD_WIDTH)


def share_out(scores: Tensor, mask: Tensor) -> Tensor:
    """Scores (b, heads, cells, n) -> weights. In half of the heads, each cell chooses among the tokens.

    In the rest, which the paper lacks, each token chooses among the cells: places compete for an object.
    """
    usual, turned = scores.tensor_split(2, dim=1)
    chosen = turned.softmax(2) * (mask * (scores.shape[2] / 8))
    return torch.cat([usual.masked_fill(~mask, -torch.inf).softmax(3), chosen], dim=1)


class Attention(nn.Module):
    """Each cell looks at the condition and, if `whole`, also at the other cells and through an MLP."""

    def __init__(self, width: int, context_width: int, whole: bool) -> None:
        super().__init__()
        self.whole = whole
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 if whole else 1))
        self.query, self.place = nn.Linear(width, width), nn.Linear(PLACE_WIDTH, width, bias=False)
        self.key_value, self.out = nn.Linear(context_width, 2 * width), nn.Linear(width, width)
        if whole:
            self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def prepare(self, known: Known) -> tuple[object, ...]:
        keys, values = map(heads, self.key_value(known.context).chunk(2, dim=-1))
        return keys.mT / HEAD_WIDTH**0.5, values, known.mask[:, None, None], self.place(known.places)

    def forward(
        self, x: Tensor, time_emb: Tensor, keys: Tensor, values: Tensor, mask: Tensor, place: Tensor
    ) -> Tensor:
        cells = rearrange(x, "b c h w -> b (h w) c")
        queries = heads(self.query(self.norms[0](cells)) + place)
        cells = cells + self.out((share_out(queries @ keys, mask) @ values).transpose(1, 2).flatten(2))
        if self.whole:
            q, k, v = map(heads, self.qkv(self.norms[1](cells) + place).chunk(3, dim=-1))
            cells = cells + self.mix(attention(q, k, v, {}).transpose(1, 2).flatten(2))
            cells = cells + self.mlp(self.norms[2](cells))
        return rearrange(cells, "b (h w) c -> b c h w", h=x.shape[2])

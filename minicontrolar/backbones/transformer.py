"""LlamaGen's transformer: RMSNorm, SwiGLU, no biases, and rotary positions in two dimensions.

Axes: b sequences, n slots, d the model's width, e one head's width.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .attention import KVCache, attention, attention_mask


def rope_freqs(positions: Tensor, head_width: int) -> Tensor:
    """(n, 2) rows and columns -> (n, e / 2) complex factors. Half of a head turns with each axis."""
    quarter = head_width // 4
    freqs = (torch.arange(quarter, device=positions.device) * (-math.log(10000) / quarter)).exp()
    angles = (positions[..., None] * freqs).flatten(1)
    on_grid = (positions[:, :1] >= 0).float()  # as in LlamaGen, a slot with no position gets the factor 0
    return torch.polar(on_grid, angles)


def apply_rope(x: Tensor, freqs_cis: Tensor) -> Tensor:
    """Turn each pair of neighbouring channels, so that a query-key product depends only on their offset."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * freqs_cis).flatten(-2).type_as(x)


def hidden_width(width: int) -> int:
    return 32 * -(-width // 12)  # 8/3 of the width, rounded up to a multiple of 32


class Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int = 0) -> None:
        super().__init__()
        self.heads, hidden = heads, hidden or hidden_width(width)
        self.attention_norm = nn.RMSNorm(width, eps=1e-5)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-5)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, freqs_cis: Tensor, mask: dict[str, Any], cache: KVCache | None) -> Tensor:
        qkv = self.qkv(self.attention_norm(x))
        q, k, v = rearrange(qkv, "b n (three heads e) -> three b heads n e", three=3, heads=self.heads)
        q, k = apply_rope(q, freqs_cis), apply_rope(k, freqs_cis)
        if cache is not None:
            k, v = cache.extend(k, v)
        x = x + self.out(rearrange(attention(q, k, v, mask), "b heads n e -> b n (heads e)"))
        u = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(u)) * self.up(u))


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int, heads: int, hidden: int = 0) -> None:
        super().__init__()
        self.head_width = width // heads
        self.blocks = nn.ModuleList(Block(width, heads, hidden) for _ in range(depth))
        self.norm = nn.RMSNorm(width, eps=1e-5)

    def new_cache(self, capacity: int) -> list[KVCache]:
        return [KVCache(capacity) for _ in self.blocks]

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        steps: Tensor,
        cache: list[KVCache] | None = None,
        before_layer: Callable[[int, Tensor], Tensor] = lambda layer, x: x,
        prompt: Tensor | None = None,  # unused: a transformer finds the prompt in its inputs
    ) -> Tensor:
        """(b, n, d) -> (b, n, d). `before_layer` may change the input of any layer."""
        freqs_cis = rope_freqs(positions, self.head_width)
        mask = attention_mask(steps, cache[0].length if cache else 0, x.device)
        for layer, block in enumerate(self.blocks):
            x = block(before_layer(layer, x), freqs_cis, mask, cache[layer] if cache else None)
        return self.norm(x)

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


def rotations(positions: Tensor, head_width: int) -> Tensor:
    """(n, 2) rows and columns -> (n, e / 2) complex factors. Half of a head turns with each axis."""
    quarter = head_width // 4
    speeds = (torch.arange(quarter, device=positions.device) * (-math.log(10000) / quarter)).exp()
    angles = (positions[..., None] * speeds).flatten(1)
    on_grid = (positions[:, :1] >= 0).float()  # as in LlamaGen, a slot with no position gets the factor 0
    return torch.polar(on_grid, angles)


def rotate(x: Tensor, factors: Tensor) -> Tensor:
    """Turn each pair of neighbouring channels, so that a query-key product depends only on their offset."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * factors).flatten(-2).type_as(x)


def visibility(steps: Tensor, cached: int, device: torch.device) -> dict[str, Any]:
    """Attention arguments that let a slot see the cache, and the slots of the same or an earlier step."""
    if len(steps) == 1 or steps[0] == steps[-1]:
        return {}
    if cached == 0 and bool((steps.diff() > 0).all()):
        return {"is_causal": True}
    steps = steps.to(device)
    return {"attn_mask": F.pad(steps[None, :] <= steps[:, None], (cached, 0), value=True)}


def attend(q: Tensor, k: Tensor, v: Tensor, visible: dict[str, Any]) -> Tensor:
    if q.is_cpu and k.shape[2] < 384:  # torch's bf16 kernel is slower than fp32 on short sequences
        with torch.autocast("cpu", enabled=False):
            return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), **visible).type_as(q)
    return F.scaled_dot_product_attention(q, k, v, **visible)


class KVCache:
    """One layer's keys and values so far. It belongs to one generation, never to the model."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        b, heads, n, e = keys.shape
        if self.length == 0:
            self.keys, self.values = keys.new_empty(2, b, heads, self.capacity, e)
        start, self.length = self.length, self.length + n
        self.keys[:, :, start : self.length] = keys
        self.values[:, :, start : self.length] = values
        return self.keys[:, :, : self.length], self.values[:, :, : self.length]


def hidden_width(width: int) -> int:
    return 32 * -(-width // 12)  # 8/3 of the width, rounded up to a multiple of 32


class Block(nn.Module):
    """Generation runs a quicker copy of this, in speed/lean.py. If you change one, change the other."""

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

    def forward(self, x: Tensor, factors: Tensor, visible: dict[str, Any], cache: KVCache | None) -> Tensor:
        qkv = self.qkv(self.attention_norm(x))
        q, k, v = rearrange(qkv, "b n (three heads e) -> three b heads n e", three=3, heads=self.heads)
        q, k = rotate(q, factors), rotate(k, factors)
        if cache is not None:
            k, v = cache.extend(k, v)
        x = x + self.out(rearrange(attend(q, k, v, visible), "b heads n e -> b n (heads e)"))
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
        factors = rotations(positions, self.head_width)
        visible = visibility(steps, cache[0].length if cache else 0, x.device)
        for layer, block in enumerate(self.blocks):
            x = block(before_layer(layer, x), factors, visible, cache[layer] if cache else None)
        return self.norm(x)

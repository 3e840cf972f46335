"""The transformer's decoding pass in a third of the operations. Tests hold it equal to `Block.forward`.

A pass has so few slots that starting an operation costs more than running it. So we work in place, in buffers
whose views are made once and shared by all layers. Axes as in transformer.py, and m = b * n rows.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbones.transformer import Block, Transformer, rotate, rotations, visibility
from ..model import Conditioning, Generator


def strips(weight: Tensor, rows: int) -> Tensor:
    """A view (strips, inputs, rows). With few inputs, CPUs multiply strips up to 3x faster than the whole."""
    return weight.view(-1, rows, weight.shape[1]).mT


@cache
def strip_rows(rows: int) -> int:
    """A multiple of four strips, so that threads get equal shares, each small enough for the CPU's cache."""
    sizes = [size for size in range(1, 97) if rows // math.gcd(rows, 4) % size == 0]
    return 64 if 64 in sizes else max(sizes)


def product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear`, on the CPU in strips."""
    if not x.is_cpu:
        return F.linear(x, weight, bias)
    parts = strips(weight, strip_rows(len(weight)))
    result = torch.bmm(x.reshape(-1, x.shape[-1]).expand(len(parts), -1, -1), parts).transpose(0, 1)
    joined = x.new_empty(*x.shape[:-1], len(weight))
    torch.add(result, bias.view(len(parts), -1), out=joined.view(result.shape))
    return joined


def is_plain(backbone: nn.Module) -> bool:
    """False once someone has hooked, wrapped or replaced a layer, which the lean pass would not notice."""
    return all(
        type(module) in (Transformer, Block, nn.ModuleList, nn.Linear, nn.RMSNorm)
        and not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
        and getattr(module, "bias", None) is None
        for module in backbone.modules()
    )


class LeanTransformer:
    """Stands in for a `Transformer` and its cache during one generation. In fp32 it copies no weights."""

    def __init__(self, backbone: Any, b: int, capacity: int, dtype: torch.dtype) -> None:
        self.e, self.heads, self.length = backbone.head_width, backbone.blocks[0].heads, 0
        self.hidden, self.last_gain = backbone.blocks[0].up.out_features, backbone.norm.weight
        self.like = self.last_gain.new_empty(0, dtype=dtype)
        self.root = self.last_gain.new_full((), math.sqrt(self.e * self.heads), dtype=torch.float32)
        self.floor = self.root * math.sqrt(backbone.norm.eps)
        self.layers, self.n = [], 0
        for block in backbone.blocks:
            qkv = strips(block.qkv.weight.to(dtype), self.e)  # one strip for each head
            others = [block.out.weight, block.gate.weight, block.up.weight, block.down.weight]
            gains = block.attention_norm.weight, block.mlp_norm.weight
            kept = self.like.new_empty(2, b, self.heads, capacity, self.e)
            self.layers.append(
                (*gains, qkv, *(strips(w.to(dtype), strip_rows(len(w))) for w in others), kept)
            )

    def make_buffers(self, b: int, n: int) -> None:
        new, m, heads, e, d = self.like.new_empty, b * n, self.heads, self.e, self.heads * self.e
        self.n, self.normed, mixed = n, new(b, n, d), new(m, self.hidden)
        self.qkv = new(3 * heads, m, e)
        self.update, self.gate, self.up = (
            new(rows // strip_rows(rows), m, strip_rows(rows)) for rows in (d, self.hidden, self.hidden)
        )
        self.for_qkv, self.for_mlp = (
            self.normed.view(m, d).expand(len(x), m, d) for x in (self.qkv, self.up)
        )
        self.mixed_by_strip = mixed.view(m, len(self.up), -1).transpose(0, 1)
        self.for_down = mixed.expand(len(self.update), -1, -1)
        self.update_by_slot = self.update.unflatten(1, (b, n)).permute(1, 2, 0, 3)
        by_head = self.qkv.view(3, heads, b, n, e).transpose(1, 2)
        self.q, self.qk, self.kv = by_head[0], by_head[:2], by_head[1:]
        self.pairs = torch.view_as_complex(self.qk.unflatten(-1, (-1, 2))) if self.qk.itemsize == 4 else None

    def rms_norm(self, x: Tensor, gain: Tensor, out: Tensor | None) -> Tensor:
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).hypot_(self.floor)
        return torch.div(x, length.div_(self.root), out=out).mul_(gain)

    def __call__(
        self,
        x: Tensor,
        positions: Tensor,
        steps: Tensor,
        cache: None = None,
        before_layer: Callable[[int, Tensor], Tensor] = lambda layer, x: x,
        prompt: Tensor | None = None,
    ) -> Tensor:
        (b, n, d), start = x.shape, self.length
        if n != self.n:
            self.make_buffers(b, n)
        factors, visible = rotations(positions, self.e), visibility(steps, start, x.device)
        self.length, parts = start + n, len(self.update)
        for layer, (gain, mlp_gain, qkv, out, gate, up, down, kept) in enumerate(self.layers):
            x = before_layer(layer, x)
            by_strip = x.view(b, n, parts, -1)
            self.rms_norm(x, gain, self.normed)
            torch.bmm(self.for_qkv, qkv, out=self.qkv)
            if self.pairs is None:  # bf16 has no complex type
                self.qk.copy_(rotate(self.qk, factors))
            else:
                self.pairs.mul_(factors)
            kept.narrow(3, start, n).copy_(self.kv)
            keys, values = kept.narrow(3, 0, self.length).unbind()
            attended = F.scaled_dot_product_attention(self.q, keys, values, **visible)
            torch.bmm(attended.transpose(1, 2).reshape(-1, d).expand(parts, -1, -1), out, out=self.update)
            by_strip.add_(self.update_by_slot)

            self.rms_norm(x, mlp_gain, self.normed)
            F.silu(torch.bmm(self.for_mlp, gate, out=self.gate), inplace=True)
            torch.mul(self.gate, torch.bmm(self.for_mlp, up, out=self.up), out=self.mixed_by_strip)
            torch.bmm(self.for_down, down, out=self.update)
            by_strip.add_(self.update_by_slot)
        return self.rms_norm(x, self.last_gain, None)


def eager_passes(
    model: Generator, given: Conditioning, tokens: Tensor, dtype: torch.dtype
) -> Iterator[Tensor]:
    lean, cache = None, None
    if is_plain(model.backbone) and not tokens.is_mps:  # writing into strided views is untried on Apple GPUs
        lean = LeanTransformer(model.backbone, len(tokens), model.capacity(given), dtype)
    else:
        cache = model.new_cache(given.plan)
    for slots in given.plan.passes():
        yield model.features(tokens, given, slots, cache, lean)

"""AiM's backbone: Mamba-2 mixers, learned positions, and the prompt modulating every layer (adaLN-group).

Where a transformer keeps every key and value, a mixer keeps one state S of fixed size for each head:

    S <- exp(decay) * S + v B^T        y = S C

Axes: b sequences, n slots, d the model's width, h heads, e one head's width, s the state's size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

STATE, KERNEL, CHUNK, GROUPS = 32, 4, 48, 4
PLACES = 64  # rows and columns that have a position of their own; later ones share the last


def recurrent_step(v: Tensor, decay: Tensor, B: Tensor, C: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """One slot: v (b, h, e), decay (b, h), B and C (b, s), state (b, h, e, s) -> y (b, h, e), new state."""
    state = decay.exp()[..., None, None] * state + v[..., None] * B[:, None, None]
    return (state * C[:, None, None]).sum(-1), state


def chunked_scan(v: Tensor, decay: Tensor, B: Tensor, C: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """The same for n slots, on axis 1: like attention inside a chunk, with the state carried between them."""
    outputs = []
    for v_, decay_, B_, C_ in zip(*(x.split(CHUNK, dim=1) for x in (v, decay, B, C))):
        v_, total = v_.transpose(1, 2), decay_.float().cumsum(1).mT  # (b, h, n, e) and (b, h, n)
        # How much of slot j is left at slot i. The floor keeps clear of denormal numbers, which are slow.
        left = (total[..., None] - total[..., None, :]).clamp(-30, 0).exp()
        inside = (left * (C_ @ B_.mT).tril()[:, None]) @ v_
        kept = total.clamp(min=-30).exp()[..., None]
        outputs.append(inside + kept * (C_[:, None] @ state.mT))
        state = kept[:, :, -1:] * state + (left[:, :, -1, :, None] * v_).mT @ B_[:, None]
    return torch.cat(outputs, dim=2).transpose(1, 2), state


@dataclass
class MixerCache:
    """All that a layer remembers, however long the sequence is."""

    recent: Tensor | None = None  # the convolution's last inputs
    state: Tensor | None = None


class Mixer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, inner = heads, 2 * width
        self.sizes = [inner, inner + 2 * STATE, heads]
        self.into = nn.Linear(width, sum(self.sizes), bias=False)
        self.taps = nn.Parameter(torch.rand(KERNEL * self.sizes[1]) - 0.5)  # a depthwise causal convolution
        self.tap_bias = nn.Parameter(torch.zeros(self.sizes[1]))
        self.step_bias = nn.Parameter(torch.empty(heads).uniform_(math.log(0.001), math.log(0.1)))
        self.log_rate = nn.Parameter(torch.empty(heads).uniform_(1, 16).log())
        self.skip = nn.Parameter(torch.ones(heads))
        self.norm = nn.RMSNorm(inner, eps=1e-5)
        self.out = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor, cache: MixerCache) -> Tensor:
        (b, n, _), (gate, u, step) = x.shape, self.into(x).split(self.sizes, dim=-1)
        u = F.pad(u, (0, 0, KERNEL - 1, 0)) if cache.recent is None else torch.cat([cache.recent, u], dim=1)
        cache.recent = u[:, n:]
        u = sum((tap * u[:, i : i + n] for i, tap in enumerate(self.taps.chunk(KERNEL))), self.tap_bias)
        v, B, C = F.silu(u).split([self.sizes[0], STATE, STATE], dim=-1)
        v = rearrange(v, "b n (h e) -> b n h e", h=self.heads)

        step = F.softplus(step + self.step_bias)  # a large step forgets the past and writes the present
        inputs = step[..., None] * v, -step * self.log_rate.exp(), B, C
        state = v.new_zeros(b, *v.shape[2:], STATE) if cache.state is None else cache.state
        if n == 1:
            y, cache.state = recurrent_step(*(part[:, 0] for part in inputs), state)  # type: ignore[call-arg]
        else:
            y, cache.state = chunked_scan(*inputs, state)
        y = y.reshape(v.shape) + self.skip[:, None] * v
        return self.out(self.norm(y.flatten(2) * F.silu(gate)))


class Mamba(nn.Module):
    def __init__(self, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(Mixer(width, heads) for _ in range(depth))
        self.places = nn.ModuleList(nn.Embedding(PLACES + 1, width) for _ in ("rows", "columns"))
        # Layer i takes its shift, scale and gate from group i mod GROUPS, and adds offsets of its own.
        self.modulation = nn.Linear(width, min(GROUPS, depth) * 3 * width)
        self.offsets = nn.Parameter(torch.randn(depth * 3 * width) / width**0.5)
        self.norm = nn.RMSNorm(width, eps=1e-5)
        for table in self.places.parameters():
            nn.init.normal_(table, std=0.02)

    def new_cache(self, capacity: int = 0) -> list[MixerCache]:
        return [MixerCache() for _ in self.mixers]

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        steps: Tensor,
        cache: list[MixerCache] | None = None,
        before_layer: Callable[[int, Tensor], Tensor] = lambda layer, x: x,
        *,
        prompt: Tensor,
    ) -> Tensor:
        """(b, n, d) -> (b, n, d), given a prompt (b, 1, d). A slot sees those before it, whatever `steps`."""
        rows, columns = (positions + 1).clamp(max=PLACES).T  # entry 0 is for the slot with no position
        x = x + self.places[0](rows) + self.places[1](columns)
        groups = self.modulation(F.silu(prompt)).split(3 * x.shape[-1], dim=-1)
        layers = zip(self.mixers, self.offsets.chunk(len(self.mixers)), cache or self.new_cache())
        for layer, (mixer, offsets, memory) in enumerate(layers):
            shift, scale, gate = (groups[layer % GROUPS] + offsets).chunk(3, dim=-1)
            x = before_layer(layer, x)
            x = x + gate * mixer((1 + scale) * F.rms_norm(x, x.shape[-1:], eps=1e-5) + shift, memory)
        return self.norm(x)

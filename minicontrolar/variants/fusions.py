"""Other ways for the control to enter: the remaining arms of ControlAR's Table 5.

Axes: b pictures, n cells or slots, d the model's width, e one head's width.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ..backbones import Cache
from ..backbones.attention import attention
from ..backbones.transformer import apply_rope, rope_freqs
from ..conditional_decoding import ConditionalDecoding, mlp
from ..orders import Plan, coordinates


class Unshifted(ConditionalDecoding):
    """Eq. 4 without its shift: a slot gets the control of the token that it reads."""

    def prepare(self, control: Tensor, plan: Plan, strength: Tensor) -> Tensor:
        padded = F.pad(control, (0, 0, 0, 1))  # zeros for "no cell"
        projected = torch.stack([project(padded[:, plan.parents[:, 0]]) for project in self.projections], 1)
        return strength[:, None, None, None] * projected


class CrossAttention(nn.Module):
    """Before the first layer, each slot attends to all control tokens.

    Queries and keys are rotated by their cells. Without that, neither would know where it is.
    """

    def __init__(self, control_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.head_width = math.gcd(width, 32)
        self.projection = mlp(control_width, width)
        self.query = nn.Sequential(nn.RMSNorm(width, eps=1e-5), nn.Linear(width, width))
        self.key = nn.Linear(width, width)  # with biases, a head can attend by position alone
        self.value = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def sequence_length(self, tokens: int) -> int:
        return tokens

    def split(self, x: Tensor) -> Tensor:
        return rearrange(x, "b n (heads e) -> b heads n e", e=self.head_width)

    def placed(self, x: Tensor, cells: Tensor, plan: Plan) -> Tensor:
        return apply_rope(self.split(x), rope_freqs(coordinates(cells, plan.grid[1]), self.head_width))

    def prepare(self, control: Tensor, plan: Plan, strength: Tensor) -> Tensor:
        """Control tokens (b, n, _) -> keys and values (b, 2, heads, n, e)."""
        projected = self.projection(control[:, plan.cells])
        keys = self.placed(self.key(projected), plan.cells, plan)
        values = strength[:, None, None, None] * self.split(self.value(projected))
        return torch.stack(torch.broadcast_tensors(keys, values), dim=1)

    def forward(
        self,
        backbone: Callable[..., Tensor],
        x: Tensor,
        control: Tensor,
        plan: Plan,
        slots: slice,
        cache: Cache | None,
    ) -> Tensor:
        queries = self.placed(self.query(x), plan.cells[slots], plan)
        keys, values = control.unbind(1)
        found = rearrange(attention(queries, keys, values, {}), "b heads n e -> b n (heads e)")
        return backbone(x + self.out(found), plan.positions[slots], plan.steps[slots], cache)


def every_layer(control_width: int, width: int, depth: int) -> ConditionalDecoding:
    return ConditionalDecoding(control_width, width, depth, entries=depth)

"""The baseline that ControlAR argues against (Fig. 2): the control tokens go in front, like a long prompt.

    slot      -n  ...  -1       0       1      ...
    input     C0  ...  Cn-1     class   q0
    predicts                    q0      q1

The sequence is twice as long, and attention must learn which control token belongs to which cell.
Axes: b pictures, n slots, d the model's width.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .backbones import Cache
from .conditional_decoding import mlp
from .orders import Plan, coordinates


class Prefilling(nn.Module):
    def __init__(self, control_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.projection = mlp(control_width, width)
        # The prefix at strength 0. Scaling towards zero would do little, as RMSNorm undoes it.
        self.blank = nn.Parameter(0.2 * torch.randn(width))

    def sequence_length(self, tokens: int) -> int:
        return 2 * tokens

    def prepare(self, control: Tensor, plan: Plan, strength: Tensor) -> Tensor:
        """Once for each picture: control tokens (b, n, _) -> the prefix (b, n, d)."""
        return self.blank + strength[:, None, None] * self.projection(control)

    def forward(
        self,
        backbone: Callable[..., Tensor],
        x: Tensor,
        control: Tensor,
        plan: Plan,
        slots: slice,
        cache: Cache | None,
    ) -> Tensor:
        """Run the backbone on the inputs `x` of `slots`, after the prefix."""
        positions, steps = plan.positions[slots], plan.steps[slots]
        wanted = x.shape[1]
        if not slots.start:  # later passes find the prefix in the cache
            n = control.shape[1]
            x = torch.cat([control, x], dim=1)
            places = coordinates(torch.arange(n, device=x.device), plan.grid[1])  # each at its own cell
            positions = torch.cat([places, positions])
            steps = torch.cat([torch.arange(-n, 0), steps])
        return backbone(x, positions, steps, cache)[:, -wanted:]

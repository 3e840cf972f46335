"""ControlAR's conditional decoding (Eq. 4): project the control tokens, shift them, and add them.

    slot      0         1         2        ...
    input     class     q0        q1
    control   + C0      + C1      + C2     the control of the cell to come, not of the cell just drawn
    predicts  q0        q1        q2

The sequence grows no longer, and attention need not search for the right control token.
Axes: b pictures, n slots, d the model's width.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .backbones import Cache
from .orders import Plan


def mlp(inputs: int, width: int, gelu: str = "none") -> nn.Module:
    """With no biases, no control gives no addition. The released models use the "tanh" form of GELU."""
    return nn.Sequential(
        nn.Linear(inputs, width, bias=False), nn.GELU(gelu), nn.Linear(width, width, bias=False)
    )


class ConditionalDecoding(nn.Module):
    def __init__(
        self, control_width: int, width: int, depth: int, entries: int = 3, gelu: str = "none"
    ) -> None:
        super().__init__()
        self.layers = sorted({depth * i // entries for i in range(entries)})  # evenly spaced (Table 5)
        self.projections = nn.ModuleList(mlp(control_width, width, gelu) for _ in self.layers)

    def sequence_length(self, tokens: int) -> int:
        return tokens

    def prepare(self, control: Tensor, plan: Plan, strength: Tensor) -> Tensor:
        """Once for each picture: control tokens by cell (b, n, _) -> additions by slot (b, layers, n, d)."""
        shifted = control[:, plan.cells]  # each slot gets the control of the cell that it predicts
        projected = torch.stack([project(shifted) for project in self.projections], dim=1)
        return strength[:, None, None, None] * projected  # after the MLPs, which are not linear

    def forward(
        self,
        backbone: Callable[..., Tensor],
        x: Tensor,
        control: Tensor,
        plan: Plan,
        slots: slice,
        cache: Cache | None,
    ) -> Tensor:
        """Run the backbone on the inputs `x` of `slots`, adding the prepared control on the way."""
        additions = dict(zip(self.layers, control[:, :, slots].unbind(1)))

        def add_control(layer: int, x: Tensor) -> Tensor:
            return x + additions[layer] if layer in additions else x

        return backbone(x, plan.positions[slots], plan.steps[slots], cache, before_layer=add_control)

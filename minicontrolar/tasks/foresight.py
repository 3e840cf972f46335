"""An extra training loss that teaches a small model to read its prompt. It is not in the paper.

Only an object's first token needs the prompt: the rest copy their colour from a neighbour. That signal is
too faint for a CPU. So every slot must also say which hues lie near it, and which are still to come.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..orders import Plan

HUES = [(2, -1, -1), (1, 1, -2), (-1, 2, -1), (-2, 1, 1), (-1, -1, 2), (1, -2, 1)]  # red, yellow, ... magenta
NEAR = 3  # cells


def hue_map(pixels: Tensor, stride: int) -> Tensor:
    """(b, 3, height, width) -> (b, 6, h, w): true at the hue of each cell that is not grey."""
    match = torch.einsum(
        "kc,bchw->bkhw", pixels.new_tensor(HUES), F.avg_pool2d(pixels, stride, ceil_mode=True)
    )
    return (match == match.amax(1, keepdim=True)) & (match > 0.7)


class Foresight(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.guess = nn.Linear(width, 2 * len(HUES))

    def forward(
        self, features: Tensor, hues: Tensor, plan: Plan, prompted: Tensor, controlled: Tensor
    ) -> Tensor:
        """The generator's features (b, n, d) and the true `hue_map` -> a loss in nats a slot."""
        near = F.max_pool2d(hues.float(), 2 * NEAR + 1, stride=1, padding=NEAR).flatten(2)[..., plan.cells]
        to_come = hues.flatten(2)[..., plan.cells].flip(2).cumsum(2).flip(2) > 0
        wanted = torch.cat([near, to_come.float()], dim=1).mT
        errors = F.binary_cross_entropy_with_logits(self.guess(features), wanted, reduction="none")
        # Ask only what a picture's conditions can answer. The rest would be noise.
        asked = torch.stack([prompted & controlled, prompted], dim=1).to(errors)
        return (errors.mean(1).unflatten(1, (2, -1)).sum(2) * asked).sum(1).mean()

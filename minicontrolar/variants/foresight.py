"""An extra training loss that teaches a small model to read its prompt. It is not in the paper.

Only an object's first token needs the prompt: the rest copy their colour from a neighbour. That signal is
too faint for a CPU. So every slot must also say which hues lie near it, and which are still to come.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model import Generator
from ..orders import Plan

HUES = [(2, -1, -1), (1, 1, -2), (-1, 2, -1), (-2, 1, 1), (-1, -1, 2), (1, -2, 1)]  # red, yellow, ... magenta
NEAR = 3  # cells


def hue_map(pixels: Tensor, stride: int) -> Tensor:
    """(b, 3, height, width) -> (b, 6, h, w): true at the hue of each cell that is not grey."""
    match = torch.einsum(
        "kc,bchw->bkhw", pixels.new_tensor(HUES), F.avg_pool2d(pixels, stride, ceil_mode=True)
    )
    return (match == match.amax(1, keepdim=True)) & (match > 0.7)


def within(hues: Tensor, cells: int) -> Tensor:
    """(b, n, 6): 1 for each hue that occurs at most `cells` away."""
    return F.max_pool2d(hues.float(), 2 * cells + 1, stride=1, padding=cells).flatten(2).mT


class Foresight(nn.Module):
    def __init__(self, model: Generator) -> None:
        super().__init__()
        self.guess = nn.Linear(model.config.width, 2 * len(HUES))
        if hasattr(model, "finder"):
            self.name_hue = nn.Linear(model.encoder.width, len(HUES))

    @contextmanager
    def watching(self, model: Generator) -> Iterator[dict[str, Tensor]]:
        """Collects what `forward` needs from a pass of `model`, which knows nothing of this loss."""
        seen: dict[str, Tensor] = {}
        with ExitStack() as hooks:
            hooks.enter_context(model.head.register_forward_pre_hook(lambda _, x: seen.update(features=x[0])))
            if isinstance(finder := getattr(model, "finder", None), nn.Module):
                hooks.enter_context(finder.register_forward_hook(lambda *call: seen.update(found=call[2])))
            yield seen

    def forward(
        self, seen: dict[str, Tensor], hues: Tensor, plan: Plan, prompted: Tensor, controlled: Tensor
    ) -> Tensor:
        """What `watching` saw, and the true `hue_map` -> a loss in nats."""
        # Ask only what a picture's conditions can answer. The rest would be noise.
        asked = torch.stack([prompted & controlled, prompted], dim=1).to(hues.device)
        to_come = hues.flatten(2).mT[:, plan.cells].flip(1).cumsum(1).flip(1) > 0
        wanted = torch.cat([within(hues, NEAR)[:, plan.cells], to_come.float()], dim=2)
        errors = F.binary_cross_entropy_with_logits(self.guess(seen["features"]), wanted, reduction="none")
        loss = (errors.mean(1).unflatten(1, (2, -1)).sum(2) * asked).sum(1).mean()
        if "found" in seen:  # the words that a coloured cell has found must name its hue
            own = F.normalize(within(hues, 1) * asked[:, :1, None], p=1, dim=2)
            named = self.name_hue(seen["found"]).log_softmax(2)
            loss = loss - 3 * (own * named).sum() / own.sum().clamp(min=1)
        return loss

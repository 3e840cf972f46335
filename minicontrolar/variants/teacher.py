"""An extra training loss: guess what DINOv2 sees in the finished picture (as in REPA, arXiv 2410.06940).

The next token turns mostly on its neighbours, so the usual loss hardly teaches what a petal or a stem is.
A pretrained network knows. It is needed only in training, so the model stays small.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.devices import mixed_precision
from ..common.pretrained import imagenet_normalise, timm_model
from ..model import Generator
from ..orders import Plan

PATCH, WIDTH = 14, 384  # of DINOv2-S


@cache
def teacher(device: torch.device) -> nn.Module:
    return (
        timm_model("vit_small_patch14_dinov2.lvd142m", img_size=224, dynamic_img_size=True).eval().to(device)
    )


def teacher_features(pixels: Tensor, grid: tuple[int, int]) -> Tensor:
    """(b, 3, height, width) -> (b, WIDTH, h / 2, w / 2). One patch for four cells is quicker, and enough."""
    size = [PATCH * -(-side // 2) for side in grid]
    pixels = imagenet_normalise(F.interpolate(pixels, size, mode="bilinear"))
    with mixed_precision(pixels.device):
        return teacher(pixels.device).get_intermediate_layers(pixels, reshape=True, norm=True)[0]  # type: ignore[operator]


class Pupil(nn.Module):
    """Reads the guesses from the control tokens, and from the middle of the backbone."""

    def __init__(self, model: Generator) -> None:
        super().__init__()
        self.of_control, self.of_slots = (
            nn.Sequential(nn.RMSNorm(width), nn.Linear(width, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
            for width in (model.encoder.width, model.config.width)
        )

    @contextmanager
    def watching(self, model: Generator) -> Iterator[list[Tensor]]:
        slots: list[Tensor] = []
        middle = model.backbone.blocks[len(model.backbone.blocks) // 2]
        with middle.register_forward_pre_hook(lambda _, inputs: slots.append(inputs[0])):
            yield slots

    def forward(
        self, slots: Tensor, control: Tensor, features: Tensor, plan: Plan, controlled: Tensor
    ) -> Tensor:
        """One minus the cosine between each guess and the teacher's features of its cell."""
        wanted = F.normalize(F.interpolate(features, plan.grid, mode="bilinear").flatten(2).mT, dim=2)
        of_slots = F.normalize(self.of_slots(slots[:, -len(plan.cells) :]), dim=2) * wanted[:, plan.cells]
        of_control = F.normalize(self.of_control(control), dim=2) * wanted
        return (
            1
            - of_slots.sum(2).mean()
            + 0.5 * ((1 - of_control.sum(2).mean(1)) * controlled.to(wanted)).mean()
        )

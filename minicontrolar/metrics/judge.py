"""The judge: a small network that reads shapes, colours and depth back from a picture of a scene.

It stands in for the paper's segmentation and depth networks. Its score on true scenes is the ceiling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ..common.layers import ResidualBlock
from ..common.layouts import Box
from ..common.tensor_files import read_tensors
from ..common.tensors import to_tensor
from ..datasets.scenes import CLASSES, SEG_LABELS

WEIGHTS = Path(__file__).parent.parent / "weights" / "judge.safetensors"
SIDE = 64  # objects grow with a scene's short side, so at this fixed one they always look alike
SMALLEST = 0.01  # of the short side squared: about a sixth of the smallest true object


class Judge(nn.Module):
    """A U-Net with three levels."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs, width, 4, 2, 1), *[ResidualBlock(width, dilation=d) for d in reach]
            )
            for inputs, reach in ((3, [1]), (width, [1, 2]), (width, [1, 2, 1]))
        )
        self.merges = nn.ModuleList(ResidualBlock(width) for _ in range(2))
        self.sizes = [len(SEG_LABELS), 1 + len(CLASSES), 1]
        self.out = nn.Sequential(nn.SiLU(), nn.Conv2d(width, 4 * sum(self.sizes), 1), nn.PixelShuffle(2))

    def look(self, pixels: Tensor) -> list[Tensor]:
        """The features of each level, from fine to coarse."""
        inner = [2 * round(side * SIDE / min(pixels.shape[-2:]) / 2) for side in pixels.shape[-2:]]
        x = F.interpolate(pixels, inner, mode="bilinear", antialias=True)
        return [x := level(x) for level in self.levels]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each pixel: logits of its shape and its colour (0 is the floor), and its nearness in [0, 1]."""
        size = height, width = pixels.shape[-2:]
        x = (seen := self.look(pixels))[-1]
        for merge, finer in zip(self.merges, seen[-2::-1]):
            x = merge(finer + F.interpolate(x, finer.shape[-2:]))
        shapes, colours, lift = F.interpolate(self.out(x).float(), size, mode="bilinear").split(self.sizes, 1)
        # The floor comes nearer at a steady rate down the picture, and an object rises out of it.
        near = torch.arange(height, device=x.device)[:, None] / min(size) + 0.2 * lift[:, 0]
        near = near - near.amin((1, 2), keepdim=True)
        return shapes, colours, near / near.amax((1, 2), keepdim=True).clamp(min=1e-6)


@dataclass(frozen=True)
class Sighting:
    seg: Image.Image
    depth: Image.Image
    layout: list[tuple[str, Box]]  # as `Scene.layout`: names and boxes, from left to right
    confidences: list[float]  # for each of those, the mean probability of its shape


@cache
def bundled_judge() -> Judge:
    with torch.random.fork_rng(devices=[]):
        judge = Judge()
    judge.load_state_dict(read_tensors(WEIGHTS)[0])
    return judge.eval()


@torch.no_grad()
def patch_features(images: Sequence[Image.Image]) -> Tensor:
    """(pictures, patches, _), from the two coarser levels. They measure the realism of scenes offline."""
    rows = []
    for pixels in to_tensor(images).split(16):
        _, middle, coarse = bundled_judge().look(pixels)
        joined = torch.cat([F.interpolate(middle, coarse.shape[-2:]), coarse], dim=1)
        rows.append(joined.permute(0, 2, 3, 1).flatten(1, 2))
    return torch.cat(rows)


@torch.no_grad()
def read_scene(image: Image.Image) -> Sighting:
    """What the judge sees in an RGB picture. An object is a connected patch of one colour."""
    shape_logits, colour_logits, near = bundled_judge()(to_tensor([image]))
    shapes, colours = shape_logits[0].numpy(), colour_logits[0].argmax(0).numpy()
    (width, height), found, chances = image.size, [], shape_logits[0].softmax(0).numpy()
    for number, colour in enumerate(CLASSES, start=1):
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((colours == number).view(np.uint8))
        for piece, (x, y, w, h, area) in enumerate(stats.tolist()):
            if piece and area >= SMALLEST * min(image.size) ** 2:
                shape = 1 + shapes[1:, pieces == piece].sum(1).argmax()
                box = x / width, y / height, (x + w) / width, (y + h) / height
                found.append(
                    (f"{colour} {SEG_LABELS[shape]}", box, float(chances[shape, pieces == piece].mean()))
                )
    seg, depth = shapes.argmax(0).astype(np.uint8), (255 * near[0]).round().byte().numpy()
    found.sort(key=lambda entry: entry[1][0] + entry[1][2])
    return Sighting(
        Image.fromarray(seg), Image.fromarray(depth), [x[:2] for x in found], [x[2] for x in found]
    )

"""Teaching the judge, on true scenes alone. `python -m minicontrolar.training.judge` remakes its file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torch import Tensor

from ..common.images import Size, sheet
from ..common.layers import ResidualBlock
from ..common.tensor_files import write_tensors
from ..common.tensors import to_images, to_tensor
from ..datasets.base import random_size
from ..datasets.scenes import CLASSES, Scenes
from ..metrics.judge import WEIGHTS, Judge
from .loop import Budget, train
from .optimizers import make_optimizers
from .task import Task


class JudgeTask(Task):
    name = "judge"

    def __init__(self, judge: Judge) -> None:
        super().__init__(Scenes(), 64, torch.device("cpu"))
        self.networks, self.settings = judge, {}
        blocks = [module for module in judge.modules() if isinstance(module, ResidualBlock)]
        self.optimizers = make_optimizers(judge, blocks, 3e-3)

    def shape(self, rng: np.random.Generator) -> tuple[int, Size, int]:
        return 6, random_size(rng, (48, 112), 4), 0

    def load(self, examples: Sequence[Any], rng: np.random.Generator | None) -> list[Tensor]:
        """Pixels, then each pixel's shape, colour and nearness."""
        scenes, images = [e.scene for e in examples], [e.image for e in examples]
        colours = [
            np.array([0, *(1 + CLASSES.index(n.split()[0]) for n in s.names)])[s.traced[0]] for s in scenes
        ]
        seg, depth = (np.array([scene.control(kind) for scene in scenes]) for kind in ("seg", "depth"))
        pixels = to_tensor(images)
        if rng:  # generated pictures are softer and blotchier than true ones
            pixels = to_tensor(
                [image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8))) for image in images]
            )
            blotches = torch.from_numpy(rng.normal(size=(len(images), 3, 12, 12))).float()
            pixels += rng.uniform(0, 0.1) * F.interpolate(blotches, pixels.shape[2:], mode="bilinear")
        return [pixels, *(torch.from_numpy(x).long() for x in (seg, np.stack(colours), depth))]

    def loss(self, batch: list[Tensor], rng: np.random.Generator | None = None) -> Tensor:
        pixels, seg, colours, depth = batch
        shape_logits, colour_logits, near = self.networks(pixels)
        naming = F.cross_entropy(shape_logits, seg) + F.cross_entropy(colour_logits, colours)
        return naming + 3 * F.l1_loss(near, depth / 255)

    @torch.no_grad()
    def held_out_loss(self) -> float:
        return self.loss(self.held_out_batch()).item()

    @torch.no_grad()
    def samples(self) -> Image.Image:
        pixels = self.held_out_batch()[0][:8]
        return sheet([to_images(pixels), to_images(2 * self.networks(pixels)[0].softmax(1)[:, 1:] - 1)])


if __name__ == "__main__":
    torch.manual_seed(0)
    task = JudgeTask(Judge())
    for _ in train(task, Budget(steps=2500)):
        pass
    write_tensors(WEIGHTS, {name: weight.half() for name, weight in task.networks.state_dict().items()})

"""Teaching the judge, on true scenes alone. `python -m minicontrolar.tasks.judge` remakes the bundled one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torch import Tensor, nn

from ..checkpoints import write_tensors
from ..datasets.base import random_size
from ..datasets.scenes import CLASSES, Scene, Scenes, scene
from ..images import sheet
from ..judge import WEIGHTS, Judge
from ..layers import ResidualBlock
from ..optimizers import make_optimizers
from ..tensors import to_images, to_tensor
from ..training import Budget, train


class JudgeTask:
    name, device = "judge", torch.device("cpu")
    edited: Sequence[Tensor] = ()

    def __init__(self, judge: Judge) -> None:
        self.networks: nn.Module = judge
        self.settings: dict[str, Any] = {}
        self.optimizers = make_optimizers(
            judge, [m for m in judge.modules() if isinstance(m, ResidualBlock)], 3e-3
        )
        self.data = Scenes()
        self.held_out = [scene(number) for number in self.data.held_out[:32]]

    def error(self, pixels: Tensor, scenes: Sequence[Scene]) -> Tensor:
        colours = [
            np.array([0, *(1 + CLASSES.index(n.split()[0]) for n in s.names)])[s.traced[0]] for s in scenes
        ]
        seg, depth = (
            torch.from_numpy(np.array([s.control(kind) for s in scenes])) for kind in ("seg", "depth")
        )
        shape_logits, colour_logits, near = self.networks(pixels)
        return (
            F.cross_entropy(shape_logits, seg.long())
            + F.cross_entropy(colour_logits, torch.from_numpy(np.stack(colours)))
            + 3 * F.l1_loss(near, depth / 255)
        )

    def loss(self, rng: np.random.Generator) -> Tensor:
        size = random_size(rng, (48, 112), 4)
        scenes = [scene(self.data.train[i], size) for i in rng.integers(len(self.data.train), size=6)]
        # Generated pictures are softer and blotchier than true ones.
        pixels = to_tensor([s.image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8))) for s in scenes])
        blotches = F.interpolate(
            torch.from_numpy(rng.normal(size=(6, 3, 12, 12))).float(), size[::-1], mode="bilinear"
        )
        return self.error(pixels + rng.uniform(0, 0.1) * blotches, scenes)

    @torch.no_grad()
    def held_out_loss(self) -> float:
        return self.error(to_tensor([s.image for s in self.held_out]), self.held_out).item()

    @torch.no_grad()
    def samples(self) -> Image.Image:
        images = [s.image for s in self.held_out[:8]]
        return sheet([images, to_images(2 * self.networks(to_tensor(images))[0].softmax(1)[:, 1:] - 1)])


if __name__ == "__main__":
    torch.manual_seed(0)
    task = JudgeTask(Judge())
    for _ in train(task, Budget(steps=2500)):
        pass
    write_tensors(WEIGHTS, {name: weight.half() for name, weight in task.networks.state_dict().items()})

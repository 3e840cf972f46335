"""Teaching the PyU-Net to denoise each scale, under any of the four conditions or none."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..common.errors import look_up
from ..common.images import MAX_OUTPUT_SIDE, Size, labelled
from ..common.layers import rms_norm
from ..common.settings import Settings, parse_names, setting
from ..common.tensors import to_tensor
from ..datasets.base import Dataset, Example
from ..frido.conditions import KINDS
from ..frido.diffusion import T, stage_loss
from ..pipeline import FridoPipeline
from ..pipeline.conditions import condition_of
from ..pipeline.folders import fingerprint
from ..variants.naming import Naming, name_map
from .optimizers import make_optimizers
from .task import Task


@dataclass(frozen=True)
class DenoiserTraining(Settings):
    kind: str = "text,labels,graph,layout"  # each picture gets one of those that it has
    side: int = setting(64, 8, MAX_OUTPUT_SIDE // 8)  # the short side of the pictures, in pixels
    oblong: float = setting(0.15, 0, 1)  # the share of batches that are half as long again, across or down
    batch: int = setting(32, 1, 10**5)  # pictures for the coarsest stage, where a scene is composed
    finer: float = setting(0.2, 0, 1)  # a finer stage costs four times as much, so it gets only this share
    lr: float = setting(4e-3)
    drop_prompt: float = setting(0.1, 0, 1)  # the authors never train the null condition that guidance needs
    naming: float = setting(0.0, 0, 100)  # the weight of the extra loss in variants/naming.py
    pool: int = setting(20_000, 0, 10**7)  # pictures to encode and keep; 0 loads every batch afresh

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in self.kinds:
            look_up(dict.fromkeys(KINDS), kind, "kind of condition")

    @property
    def kinds(self) -> list[str]:
        return parse_names(self.kind)


class DenoiserTask(Task):
    name = "denoiser"

    def __init__(
        self, pipe: FridoPipeline, data: Dataset, config: DenoiserTraining, device: torch.device | None = None
    ) -> None:
        super().__init__(data, config.side, device)
        self.pipe, self.config = pipe, config
        self.model, self.tokenizer = pipe.denoiser.to(self.device), pipe.tokenizer.to(self.device).eval()
        self.naming = Naming(self.model.config.width, len(pipe.card.objects)).to(self.device)
        self.networks = nn.ModuleDict(
            {"denoiser": self.model, **({"naming": self.naming} if config.naming else {})}
        )
        self.settings = asdict(self.model.config) | asdict(config)
        self.settings |= {"data": data.fingerprint, "tokenizer": fingerprint(self.tokenizer)}
        hidden = [self.model.trunks, self.model.encoder.layers]
        self.optimizers = make_optimizers(self.networks, hidden, config.lr)

    def shape(self, rng: np.random.Generator) -> tuple[int, Size, int]:
        config, side = self.config, self.config.side
        if rng.random() >= config.oblong:
            return config.batch, (side, side), config.pool
        size = (side, side * 3 // 2) if rng.integers(2) else (side * 3 // 2, side)
        return math.ceil(2 * config.batch / 3), size, math.ceil(config.pool / 8)

    def load(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Tensor]:
        """Pixels; the conditions (b, kinds, n, _), null where a picture has none; and the name maps."""
        known, (width, height) = self.pipe.vocabulary, examples[0].image.size
        grid = tuple(math.ceil(side / self.tokenizer.config.stride) for side in (height, width))
        tables = [
            [known.encode(k, condition_of(e, k, known, rng)) for k in self.pipe.kinds] for e in examples
        ]
        names = [name_map(condition_of(e, "layout", known), known, grid) for e in examples]
        return [
            to_tensor([e.image for e in examples]),
            *(torch.from_numpy(np.array(x)) for x in (tables, names)),
        ]

    def encode(self, batch: list[Tensor]) -> list[Tensor]:
        pixels, tables, names = batch
        return [tables, names, *map(rms_norm, self.tokenizer.pyramid(pixels)[0])]

    def stage_losses(
        self, tokens: Tensor, pyramid: Sequence[Tensor], rng: np.random.Generator, finer: float
    ) -> Tensor:
        context, mask = self.model.encoder(tokens)
        noises = [torch.from_numpy(rng.standard_normal(z.shape, np.float32)).to(z.device) for z in pyramid]
        losses = []
        for stage in range(len(pyramid)):
            count = max(1, round(len(tokens) * finer**stage))
            # One time from each equal part of the range gives a steadier loss than independent ones.
            shares = (rng.permutation(count) + rng.random(count)) / count
            t = torch.from_numpy(T * shares).long().to(self.device)
            clean, noise = [z[:count] for z in pyramid], [z[:count] for z in noises]
            losses.append(stage_loss(self.model, stage, clean, noise, t, context[:count], mask[:count]))
        return torch.stack(losses)

    def loss(self, batch: list[Tensor], rng: np.random.Generator) -> Tensor:
        config, (tables, names, *pyramid) = self.config, batch
        present = tables[:, :, 1, 0] > 0
        luck = torch.from_numpy(rng.random(present.shape)).float().to(self.device)
        tokens = tables[np.arange(len(tables)), (present + luck).argmax(1)]
        tokens[torch.from_numpy(rng.random(len(tables)) < config.drop_prompt)] = self.pipe.null
        features: list[Tensor] = []
        with self.model.ways_out[0].register_forward_pre_hook(lambda _, inputs: features.extend(inputs)):
            loss = self.stage_losses(tokens, pyramid, rng, config.finer).mean()
        return loss + config.naming * self.naming(features[0], names) if config.naming else loss

    @torch.no_grad()
    def held_out_loss(self) -> float:
        """Always with the same noise, and with the kinds of condition in turn."""
        tables, _, *pyramid = self.held_out_batch()
        rows = torch.arange(len(tables))
        tokens = tables[rows, rows % tables.shape[1]]
        return self.stage_losses(tokens, pyramid, np.random.default_rng(0), finer=1).mean().item()

    def samples(self) -> Image.Image:
        examples = self.held_out[:8]
        rows = {"held out": [example.image for example in examples]}
        for kind in self.pipe.kinds:
            rows[f"from its {kind}"] = self.pipe.generate_for(
                self.data, examples, kind, range(len(examples)), steps=6
            )
        return labelled(rows)

"""Teaching the PyU-Net to denoise each scale, under any of the four conditions or none."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..arguments import parse_kinds
from ..datasets.base import Dataset, Example
from ..devices import pick_device
from ..errors import check_number, look_up
from ..images import MAX_OUTPUT_SIDE, enlarge, sheet
from ..optimizers import make_optimizers
from ..tasks.batches import Batches
from ..tensors import to_tensor
from .conditions import KINDS
from .diffusion import T, spread, stage_loss
from .examples import condition_of
from .naming import Naming, name_map
from .pipeline import FridoPipeline


@dataclass(frozen=True)
class DenoiserTraining:
    kind: str = "text,labels,graph,layout"  # each picture gets one of those that it has
    side: int = 64  # the short side of the pictures, in pixels
    oblong: float = 0.15  # the share of batches that are half as long again, across or down
    batch: int = 32  # pictures for the coarsest stage, where a scene is composed
    finer: float = 0.2  # each finer stage costs four times as much, and gets this share of the one before
    lr: float = 4e-3
    drop_prompt: float = 0.1  # the authors' code never trains the null condition that guidance needs
    naming: float = 0.0  # the weight of the extra loss in naming.py
    pool: int = 20_000  # pictures to encode and keep; 0 makes every batch afresh

    def __post_init__(self) -> None:
        for kind in self.kinds:
            look_up(dict.fromkeys(KINDS), kind, "kind of condition")
        for share in ("oblong", "finer", "drop_prompt"):
            check_number(share, getattr(self, share), 0, 1)
        check_number("side", self.side, 8, MAX_OUTPUT_SIDE // 8, whole=True)
        check_number("batch", self.batch, 1, 10**5, whole=True)
        check_number("pool", self.pool, 0, 10**7, whole=True)
        check_number("lr", self.lr, 0)
        check_number("naming", self.naming, 0, 100)

    @property
    def kinds(self) -> list[str]:
        return parse_kinds(self.kind)


class DenoiserTask:
    name = "denoiser"
    edited: Sequence[Tensor] = ()

    def __init__(
        self, pipe: FridoPipeline, data: Dataset, how: DenoiserTraining, device: torch.device | None = None
    ) -> None:
        self.pipe, self.data, self.how, self.device = pipe, data, how, pick_device(device)
        self.model, self.tokenizer = pipe.denoiser.to(self.device), pipe.tokenizer.to(self.device).eval()
        self.naming = Naming(self.model.config.width, len(pipe.card.objects)).to(self.device)
        self.networks: nn.Module = nn.ModuleDict(
            {"denoiser": self.model} | ({"naming": self.naming} if how.naming else {})
        )
        self.settings = asdict(self.model.config) | asdict(how)
        self.settings |= {"data": data.fingerprint, "tokenizer": self.tokenizer.fingerprint()}
        self.optimizers = make_optimizers(
            self.networks, [self.model.trunks, self.model.encoder.layers], how.lr
        )
        self.squares = Batches(data, self.tensors, how.pool)
        self.oblongs = Batches(data, self.tensors, -(-how.pool // 8))
        self.held_out = data.examples(data.held_out[:64], (how.side, how.side))

    def tensors(self, examples: Sequence[Example], rng: np.random.Generator | None = None) -> list[Tensor]:
        """The conditions (b, kinds, n, _), null where a picture has none; the name maps; each scale."""
        vocabulary, kinds = self.pipe.vocabulary, self.pipe.card.kinds
        tables = [
            [vocabulary.encode(k, condition_of(e, k, vocabulary, rng)) for k in kinds] for e in examples
        ]
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            vectors = self.tokenizer.pyramid(to_tensor([e.image for e in examples]).to(self.device))[0]
        names = [
            name_map(condition_of(e, "layout", vocabulary), vocabulary, vectors[0].shape[2:])
            for e in examples
        ]
        return [
            *(torch.from_numpy(np.array(x)).to(self.device) for x in (tables, names)),
            *map(spread, vectors),
        ]

    def stage_losses(
        self, tokens: Tensor, pyramid: Sequence[Tensor], rng: np.random.Generator, finer: float
    ) -> Tensor:
        context, real = self.model.encoder(tokens)
        noises = [torch.from_numpy(rng.standard_normal(z.shape, np.float32)).to(z.device) for z in pyramid]
        losses = []
        for stage in range(len(pyramid)):
            count = max(1, round(len(tokens) * finer**stage))
            # One time from each equal part of the range gives a steadier loss than independent draws.
            t = (
                torch.from_numpy(T * (rng.permutation(count) + rng.random(count)) / count)
                .long()
                .to(self.device)
            )
            clean, noise = [z[:count] for z in pyramid], [z[:count] for z in noises]
            losses.append(stage_loss(self.model, stage, clean, noise, t, context[:count], real[:count]))
        return torch.stack(losses)

    def loss(self, rng: np.random.Generator) -> Tensor:
        how, size, count, batches = self.how, [self.how.side] * 2, self.how.batch, self.squares
        if rng.random() < how.oblong:
            size[rng.integers(2)], count, batches = how.side * 3 // 2, -(-2 * count // 3), self.oblongs
        tables, names, *pyramid = batches.draw(count, (size[0], size[1]), rng)
        present = (tables[:, :, 1, 0] > 0).cpu().numpy()
        tokens = tables[np.arange(count), (present + rng.random(present.shape)).argmax(1)]
        tokens[torch.from_numpy(rng.random(count) < how.drop_prompt)] = self.pipe.null
        features: list[Tensor] = []
        with self.model.ways_out[0].register_forward_pre_hook(lambda _, inputs: features.extend(inputs)):
            loss = self.stage_losses(tokens, pyramid, rng, how.finer).mean()
        return loss + how.naming * self.naming(features[0], names) if how.naming else loss

    @torch.no_grad()
    def held_out_loss(self) -> float:
        """Always with the same noise, and with the kinds of condition in turn."""
        tables, _, *pyramid = self.tensors(self.held_out)
        rows = torch.arange(len(tables))
        tokens = tables[rows, rows % tables.shape[1]]
        return self.stage_losses(tokens, pyramid, np.random.default_rng(0), finer=1).mean().item()

    def samples(self) -> Image.Image:
        """Rows: held-out pictures, then pictures made from each kind of their conditions."""
        examples, size = self.held_out[:8], self.held_out[0].image.size
        tables, quickly = self.tensors(examples)[0].unbind(1), replace(self.pipe.card.defaults, steps=6)
        rows = [self.pipe.draw(tokens, size, range(len(tokens)), quickly) for tokens in tables]
        return enlarge(sheet([[example.image for example in examples], *rows]), 2)

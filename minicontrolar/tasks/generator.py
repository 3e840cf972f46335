"""Teaching the generator to predict a picture's tokens from its prompt and its control maps."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..arguments import parse_kinds
from ..controls import KINDS, outlines, visible
from ..datasets.base import Dataset, Example, random_size
from ..devices import pick_device
from ..encoder import ViTEncoder
from ..errors import check_number, look_up
from ..images import MAX_OUTPUT_SIDE, enlarge, sheet
from ..layers import ResidualBlock
from ..model import Generator
from ..optimizers import make_optimizers
from ..prompts import Label, Prompts
from ..sampling import Sampling, sample
from ..tensors import control_bytes, control_channels, to_images, to_tensor
from ..vq import Tokenizer
from .batches import Batches
from .foresight import Foresight, hue_map


@dataclass(frozen=True)
class GeneratorTraining:
    kind: str = "canny"  # or several, such as "canny,depth"
    sides: tuple[int, int] = (48, 128)  # each batch draws its width and its height from this range
    batch_tokens: int = 4096  # so a batch of large pictures has fewer of them
    lr: float = 4e-3
    drop_prompt: float = 0.1  # dropped independently, so that either can be given alone
    drop_control: float = 0.2
    outlines: float = 0.15  # the share of edge maps cut down to their main lines, like a sketch
    side_step: int = 1  # in tokens
    max_tokens: int = 0  # MR-ControlAR's budget for one picture; 0 is none
    pairs: float = 0.0  # the share of pictures that get a blend of two kinds of control
    drop_words: float = 0.0  # the share of captions that lose some words
    foresight: float = 0.0  # the weight of the extra loss in foresight.py
    pool: int = 0  # pictures of each size to keep on the device; 0 makes every batch afresh

    def __post_init__(self) -> None:
        for kind in self.kinds:
            look_up(KINDS, kind, "control kind")
        for share in ("drop_prompt", "drop_control", "outlines", "pairs", "drop_words"):
            check_number(share, getattr(self, share), 0, 1)
        for name, least in {"batch_tokens": 1, "side_step": 1, "max_tokens": 0, "pool": 0}.items():
            check_number(name, getattr(self, name), least, 10**7, whole=True)
        check_number("lr", self.lr, 0)
        check_number("foresight", self.foresight, 0, 100)
        check_number("The shortest side", self.sides[0], 1, MAX_OUTPUT_SIDE, whole=True)
        check_number("The longest side", self.sides[1], self.sides[0], MAX_OUTPUT_SIDE, whole=True)

    @property
    def kinds(self) -> list[str]:
        return parse_kinds(self.kind)


class GeneratorTask:
    name = "generator"
    edited: Sequence[Tensor] = ()

    def __init__(
        self,
        generator: Generator,
        tokenizer: Tokenizer,
        data: Dataset,
        how: GeneratorTraining,
        device: torch.device | None = None,
        sampling: Callable[[bool], Sampling] = lambda controlled: Sampling(),  # for the sample sheets
    ) -> None:
        self.data, self.how, self.device, self.sampling = data, how, pick_device(device), sampling
        self.generator, self.tokenizer = generator.to(self.device), tokenizer.to(self.device).eval()
        self.networks: nn.Module = generator
        if how.foresight:
            self.foresight = Foresight(generator).to(self.device)
            self.networks = nn.ModuleDict({"generator": generator, "foresight": self.foresight})
        self.settings = asdict(generator.config) | asdict(how)
        self.settings |= {"data": data.fingerprint, "tokenizer": tokenizer.fingerprint()}
        self.prompts = Prompts(generator.config.text, data.classes, *data.vocabulary())
        self.channels = control_channels(how.kinds, data.seg_labels)
        self.batches = Batches(data, self.tensors, how.pool)
        blocks = [module for module in generator.encoder.modules() if isinstance(module, ResidualBlock)]
        layers = [module for module in generator.backbone.modules() if isinstance(module, nn.Linear)]
        hidden = [
            *layers,
            generator.fusion,
            generator.embedding,
            generator.head,
            generator.code_features[2],
        ]
        hidden += [generator.text.mlp] if generator.config.text else []
        pretrained = [generator.encoder] if isinstance(generator.encoder, ViTEncoder) else []
        self.optimizers = make_optimizers(self.networks, hidden + blocks, how.lr, pretrained)
        side = int(np.clip(64, *how.sides))
        self.held_out = data.examples(data.held_out[:64], (side, side))

    def label(self, example: Example, rng: np.random.Generator | None) -> Label:
        if not self.generator.config.text:
            return example.label
        words = self.prompts.sayable(example.caption).split()
        if rng and rng.random() < self.how.drop_words:
            words = [word for word in words if rng.random() < 0.7]
        return self.prompts.label(" ".join(words))

    def control(self, example: Example, kind: str, rng: np.random.Generator | None) -> Tensor:
        if kind == "canny" and rng and rng.random() < self.how.outlines:
            return control_bytes(outlines(example.image, blur=rng.uniform(1, 2)), kind, self.channels)
        return control_bytes(example.control(kind), kind, self.channels)

    def tensors(
        self, examples: Sequence[Example], rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Tokens (b, h, w), labels, maps as bytes (b, maps, channels, height, width) and hues, on the device.

        With `rng`, kinds are chosen at random. Without, the pictures take them in turn.
        """
        kinds, maps = self.how.kinds, []
        for i, example in enumerate(examples):
            chosen = rng.permutation(kinds).tolist() if rng else [kinds[i % len(kinds)]]
            maps.append(
                torch.stack([self.control(example, k, rng) for k in chosen[: 1 + (self.how.pairs > 0)]])
            )
        pixels = to_tensor([example.image for example in examples]).to(self.device)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            tokens, hues = self.tokenizer.encode(pixels), hue_map(pixels, self.generator.stride)
        labels = torch.tensor([self.label(example, rng) for example in examples], device=self.device)
        return tokens, labels, torch.stack(maps).to(self.device), hues

    def loss(self, rng: np.random.Generator) -> Tensor:
        how, model, area = self.how, self.generator, self.generator.stride**2
        size = random_size(rng, how.sides, how.side_step * model.stride, how.max_tokens * area)
        count = max(1, round(how.batch_tokens * area / (size[0] * size[1])))
        tokens, labels, maps, hues = self.batches.draw(count, size, rng)

        dice = torch.from_numpy(rng.random((4, count), np.float32))
        prompted, controlled = dice[0] >= how.drop_prompt, dice[1] >= how.drop_control
        labels[~prompted] = model.no_prompt
        second = dice[2] * (dice[3] < how.pairs) * (maps.shape[1] > 1)
        shares = torch.stack([1 - second, second][: maps.shape[1]], dim=1) * controlled[:, None]
        given = model.condition(labels, maps / 255, grid_of(tokens), controlled, shares)
        if not how.foresight:
            return model.loss(tokens, given)
        return model.loss(
            tokens, given, lambda x: how.foresight * self.foresight(x, hues, given, prompted, controlled)
        )

    @torch.no_grad()
    def held_out_loss(self) -> float:
        tokens, labels, maps, _ = self.tensors(self.held_out)
        strength = float(self.how.drop_control < 1)  # to a model that never had a control, one is noise
        given = self.generator.condition(labels, maps[:, 0] / 255, grid_of(tokens), strength)
        return self.generator.loss(tokens, given).item()

    @torch.no_grad()
    def samples(self) -> Image.Image:
        """Rows: held-out pictures, their controls, and pictures made with and without those controls."""
        examples = self.held_out[:8]
        tokens, labels, maps, _ = self.tensors(examples)
        shown = [visible(e.control(kind), kind) for e, kind in zip(examples, 8 * self.how.kinds)]
        rows = [[example.image for example in examples], shown]
        for given in (maps[:, 0] / 255, None):
            drawn = sample(
                self.generator,
                labels,
                given,
                grid_of(tokens),
                range(len(labels)),
                self.sampling(given is not None),
            )
            rows.append(to_images(self.tokenizer.decode(drawn)))
        return enlarge(sheet(rows), 2)


def grid_of(tokens: Tensor) -> tuple[int, int]:
    return tokens.shape[1], tokens.shape[2]

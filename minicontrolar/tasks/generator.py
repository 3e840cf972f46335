"""Teaching the generator to predict a picture's tokens from its class and its control map."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..controls import outlines, visible
from ..datasets.base import Dataset, Example, random_size
from ..devices import pick_device
from ..encoder import ViTEncoder
from ..images import enlarge, sheet
from ..layers import ResidualBlock
from ..model import Generator
from ..optimizers import make_optimizers
from ..sampling import Sampling, sample
from ..tensors import control_tensor, to_images, to_tensor
from ..vq import Tokenizer


@dataclass(frozen=True)
class GeneratorTraining:
    kind: str = "canny"
    sides: tuple[int, int] = (48, 128)  # each batch draws its width and its height from this range
    batch_tokens: int = 4096  # so a batch of large pictures has fewer of them
    lr: float = 4e-3
    drop_prompt: float = 0.1  # dropped independently, so that either can be given alone
    drop_control: float = 0.2
    outlines: float = 0.15  # the share of edge maps cut down to their main lines, like a sketch


class GeneratorTask:
    name = "generator"

    def __init__(
        self,
        generator: Generator,
        tokenizer: Tokenizer,
        data: Dataset,
        how: GeneratorTraining,
        device: torch.device | None = None,
    ) -> None:
        self.data, self.how, self.device = data, how, pick_device(device)
        self.generator, self.tokenizer = generator.to(self.device), tokenizer.to(self.device).eval()
        self.networks: nn.Module = generator
        self.settings = asdict(generator.config) | asdict(how)
        self.settings |= {"data": data.fingerprint, "tokenizer": tokenizer.fingerprint()}
        blocks = [module for module in generator.encoder.modules() if isinstance(module, ResidualBlock)]
        hidden = [
            generator.backbone,
            generator.fusion,
            generator.embedding,
            generator.head,
            generator.code_features[2],
        ]
        pretrained = [generator.encoder] if isinstance(generator.encoder, ViTEncoder) else []
        self.optimizers = make_optimizers(generator, hidden + blocks, how.lr, pretrained)
        side = int(np.clip(64, *how.sides))
        self.held_out = data.examples(data.held_out[:64], (side, side))

    def tensors(
        self, examples: Sequence[Example], maps: Sequence[Image.Image] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens (b, h, w), labels (b,) and control maps (b, channels, height, width), on the device."""
        maps = maps or [example.control(self.how.kind) for example in examples]
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            tokens = self.tokenizer.encode(to_tensor([example.image for example in examples]).to(self.device))
        labels = torch.tensor([example.label for example in examples], device=self.device)
        return tokens, labels, control_tensor(maps, self.how.kind, self.data.seg_labels).to(self.device)

    def loss(self, rng: np.random.Generator) -> Tensor:
        how, stride = self.how, self.generator.stride
        size = random_size(rng, how.sides, stride)
        examples = self.data.batch(
            max(1, round(how.batch_tokens * stride**2 / (size[0] * size[1]))), size, rng
        )
        maps = [
            outlines(example.image, blur=rng.uniform(1, 2))
            if how.kind == "canny" and rng.random() < how.outlines
            else example.control(how.kind)
            for example in examples
        ]
        tokens, labels, control = self.tensors(examples, maps)

        dice = torch.from_numpy(rng.random((2, len(labels)), np.float32)).to(self.device)
        labels = labels.masked_fill(dice[0] < how.drop_prompt, self.generator.no_prompt)
        strength = dice[1] >= how.drop_control
        return self.generator.loss(
            tokens, self.generator.condition(labels, control, grid_of(tokens), strength)
        )

    @torch.no_grad()
    def held_out_loss(self) -> float:
        tokens, labels, control = self.tensors(self.held_out)
        strength = float(self.how.drop_control < 1)  # to a model that never had a control, one is noise
        return self.generator.loss(
            tokens, self.generator.condition(labels, control, grid_of(tokens), strength)
        ).item()

    @torch.no_grad()
    def samples(self) -> Image.Image:
        """Rows: held-out pictures, their controls, and pictures made with and without those controls."""
        examples = self.held_out[:8]
        tokens, labels, control = self.tensors(examples)
        shown = [visible(example.control(self.how.kind), self.how.kind) for example in examples]
        rows = [[example.image for example in examples], shown]
        for given in (control, None):
            drawn = sample(self.generator, labels, given, grid_of(tokens), range(len(labels)), Sampling())
            rows.append(to_images(self.tokenizer.decode(drawn)))
        return enlarge(sheet(rows), 2)


def grid_of(tokens: Tensor) -> tuple[int, int]:
    return tokens.shape[1], tokens.shape[2]

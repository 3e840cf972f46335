"""Teaching the tokenizer to rebuild pictures from their tokens."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..common.images import Size, check_sides, labelled
from ..common.layers import ResidualBlock
from ..common.settings import Settings, setting
from ..common.tensors import to_images, to_tensor
from ..datasets.base import Dataset, Example, random_size
from ..vq import Quantizer
from .losses import AdversarialLoss, PerceptualLoss, pixel_loss
from .optimizers import make_optimizers
from .task import Task


@dataclass(frozen=True)
class TokenizerTraining(Settings):
    sides: tuple[int, int] = (48, 128)  # pictures are scaled to these sizes, then cropped to the smallest
    batch: int = setting(12, 1, 10**5)
    lr: float = setting(2e-3)
    perceptual: float = setting(0.0)  # above 0, ResNet-18 is downloaded
    adversarial: float = setting(0.0)
    decoder_only: bool = False  # the tokens keep their meaning, so a trained generator stays valid
    side_step: int = setting(1, 1)  # in tokens
    pool: int = setting(0, 0, 10**7)  # pictures of each size to keep on the device; 0 keeps none

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sides(self.sides)


class TokenizerTask(Task):
    """For ControlAR's `Tokenizer` and Frido's `PyramidTokenizer` alike."""

    def __init__(
        self, tokenizer: Any, data: Dataset, config: TokenizerTraining, device: torch.device | None = None
    ) -> None:
        super().__init__(data, int(np.clip(64, *config.sides)), device)
        self.tokenizer, self.config = tokenizer, config
        self.name = "decoder" if config.decoder_only else "tokenizer"
        self.settings = asdict(tokenizer.config) | asdict(config) | {"data": data.fingerprint}
        self.perceptual = PerceptualLoss().to(self.device) if config.perceptual else None
        self.adversarial = AdversarialLoss() if config.adversarial else None
        self.networks = nn.ModuleDict({"tokenizer": tokenizer}).to(self.device)
        hidden: list[nn.Module] = [m for m in tokenizer.modules() if isinstance(m, ResidualBlock)]
        if self.adversarial:
            self.networks.add_module("adversarial", self.adversarial.to(self.device))
            hidden.append(self.adversarial.critic[2:-1])
        self.optimizers = make_optimizers(self.networks, hidden, config.lr)
        books = [module for module in tokenizer.modules() if isinstance(module, Quantizer)]
        for book in books:
            book.requires_grad_(not config.decoder_only)
        self.edited = [x for book in books for x in (book.vectors, book.usage)]  # where dead codes restart

    def shape(self, rng: np.random.Generator) -> tuple[int, Size, int]:
        size = random_size(rng, self.config.sides, self.config.side_step * self.tokenizer.config.stride)
        return self.config.batch, size, self.config.pool

    def load(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Tensor]:
        return [to_tensor([example.image for example in examples])]

    def loss(self, batch: list[Tensor], rng: np.random.Generator) -> Tensor:
        config, side, (pixels,) = self.config, self.config.sides[0], batch
        y, x = (rng.integers(length - side + 1) for length in pixels.shape[2:])
        real = pixels[..., y : y + side, x : x + side]
        if config.decoder_only:
            with torch.no_grad():
                tokens = self.tokenizer.eval().encode(real)  # in training mode, dead codes would be moved
            fake, loss = self.tokenizer.decode(tokens)[..., :side, :side], real.new_zeros(())
        else:
            fake, loss = self.tokenizer(real)
        loss = loss + pixel_loss(fake, real)
        if self.perceptual:
            loss = loss + config.perceptual * self.perceptual(fake, real)
        if self.adversarial:
            loss = loss + config.adversarial * sum(self.adversarial(fake, real))
        return loss

    @torch.no_grad()
    def held_out_loss(self) -> float:
        (real,) = self.held_out_batch()
        return pixel_loss(self.tokenizer(real)[0], real).item()

    @torch.no_grad()
    def samples(self) -> Image.Image:
        real = self.held_out_batch()[0][:8]
        return labelled({"held out": to_images(real), "from its tokens": to_images(self.tokenizer(real)[0])})

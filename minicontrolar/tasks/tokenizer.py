"""Teaching the tokenizer to rebuild pictures from their tokens."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..datasets.base import Dataset, Example, random_size
from ..devices import pick_device
from ..images import enlarge, sheet
from ..layers import ResidualBlock
from ..losses import AdversarialLoss, PerceptualLoss, pixel_loss
from ..optimizers import make_optimizers
from ..tensors import to_images, to_tensor
from ..vq import Quantizer
from .batches import Batches


@dataclass(frozen=True)
class TokenizerTraining:
    sides: tuple[int, int] = (48, 128)  # pictures are scaled to these sizes, then cropped to the smallest
    batch: int = 12
    lr: float = 2e-3
    perceptual: float = 0.0  # above 0, ResNet-18 is downloaded
    adversarial: float = 0.0
    decoder_only: bool = False  # the tokens keep their meaning, so a trained generator stays valid
    side_step: int = 1  # in tokens
    pool: int = 0  # pictures of each size to keep on the device; 0 makes every batch afresh


class TokenizerTask:
    """For ControlAR's `Tokenizer` and Frido's `PyramidTokenizer` alike."""

    def __init__(
        self, tokenizer: Any, data: Dataset, how: TokenizerTraining, device: torch.device | None = None
    ) -> None:
        self.tokenizer, self.data, self.how, self.device = tokenizer, data, how, pick_device(device)
        self.name = "decoder" if how.decoder_only else "tokenizer"
        self.settings = asdict(tokenizer.config) | asdict(how) | {"data": data.fingerprint}
        self.perceptual = PerceptualLoss().to(self.device) if how.perceptual else None
        self.adversarial = AdversarialLoss() if how.adversarial else None
        self.networks: nn.Module = nn.ModuleDict({"tokenizer": tokenizer}).to(self.device)
        hidden: list[nn.Module] = [m for m in tokenizer.modules() if isinstance(m, ResidualBlock)]
        if self.adversarial:
            self.networks.add_module("adversarial", self.adversarial.to(self.device))
            hidden.append(self.adversarial.critic[2:-1])
        self.optimizers = make_optimizers(self.networks, hidden, how.lr)
        books = [module for module in tokenizer.modules() if isinstance(module, Quantizer)]
        self.edited: Sequence[Tensor] = [
            x for book in books for x in (book.vectors, book.usage)
        ]  # dead codes
        self.batches = Batches(data, self.tensors, how.pool)
        side = int(np.clip(64, *how.sides))
        self.held_out = to_tensor([e.image for e in data.examples(data.held_out[:64], (side, side))])

    def tensors(self, examples: Sequence[Example], rng: np.random.Generator) -> list[Tensor]:
        return [to_tensor([example.image for example in examples]).to(self.device)]

    def loss(self, rng: np.random.Generator) -> Tensor:
        size, side = (
            random_size(rng, self.how.sides, self.how.side_step * self.tokenizer.config.stride),
            self.how.sides[0],
        )
        x, y = (rng.integers(length - side + 1) for length in size)
        (pictures,) = self.batches.draw(self.how.batch, size, rng)
        real = pictures[..., y : y + side, x : x + side]

        if self.how.decoder_only:
            with torch.no_grad():
                codes = self.tokenizer.eval().codes(real)  # in training mode, dead codes would be moved
            fake, loss = self.tokenizer.paint(codes)[..., :side, :side], real.new_zeros(())
        else:
            fake, loss = self.tokenizer(real)
        loss = loss + pixel_loss(fake, real)
        if self.perceptual:
            loss = loss + self.how.perceptual * self.perceptual(fake, real)
        if self.adversarial:
            loss = loss + self.how.adversarial * sum(self.adversarial(fake, real))
        return loss

    @torch.no_grad()
    def held_out_loss(self) -> float:
        real = self.held_out.to(self.device)
        return pixel_loss(self.tokenizer(real)[0], real).item()

    @torch.no_grad()
    def samples(self) -> Image.Image:
        real = self.held_out[:8].to(self.device)
        return enlarge(sheet([to_images(real), to_images(self.tokenizer(real)[0])]), 2)

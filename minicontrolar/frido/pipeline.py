"""Conditions in, pictures out: what `minicontrolar.load("frido")` returns."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm import trange

from ..arguments import choose_seeds
from ..errors import InputError
from ..images import Size, check_output_size, resize
from ..layouts import Graph, Layout
from ..model_folders import write_model
from ..tensors import to_images, to_tensor
from .conditions import Vocabulary
from .diffusion import Denoising, Moment, denoise
from .msvq import PyramidConfig, PyramidTokenizer
from .unet import DenoiserConfig, PyUNet

PIXELS_AT_ONCE = 16 * 64 * 64  # many pictures are made in chunks, so memory stays bounded
LONGEST_SHAPE = 2  # a longer picture is drawn in this shape, and stretched


@dataclass(frozen=True)
class FridoCard:
    """What a model was trained on, and how it likes to be sampled."""

    kinds: list[str]
    side: int
    words: list[str]
    objects: list[str]
    relations: list[str]
    longest_prompt: int  # in words
    most_objects: int
    defaults: Denoising = Denoising()
    command: str = ""
    training: dict[str, Any] = field(default_factory=dict)


class FridoPipeline:
    def __init__(self, tokenizer: PyramidTokenizer, config: DenoiserConfig, card: FridoCard) -> None:
        """With a new, untrained denoiser."""
        self.tokenizer, self.card, pyramid = tokenizer, card, tokenizer.config
        limits = card.longest_prompt, card.most_objects
        self.vocabulary = Vocabulary(
            card.words, card.objects, card.relations, *limits, config.boxes == "corners"
        )
        self.denoiser = PyUNet(config, pyramid.scales, pyramid.code_dim, len(self.vocabulary.rows))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FridoPipeline":
        card = FridoCard(**config["card"] | {"defaults": Denoising(**config["card"]["defaults"])})
        return cls(
            PyramidTokenizer(PyramidConfig(**config["tokenizer"])), DenoiserConfig(**config["denoiser"]), card
        )

    @property
    def networks(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "denoiser": self.denoiser}

    @property
    def device(self) -> torch.device:
        return self.denoiser.stages.weight.device

    @property
    def null(self) -> Tensor:
        return self.tokens()

    def generate(
        self,
        prompt: str | None = None,
        *,
        labels: Sequence[str] | None = None,
        layout: Layout | None = None,
        graph: Graph | None = None,
        size: Size | None = None,
        guidance: float | None = None,
        seed: int | None = None,
        num_images: int = 1,
        steps: int | None = None,
        eta: float | None = None,
    ) -> list[Image.Image]:
        """Pictures of one condition, or of none. Picture i uses `seed + i`, kept in its `info["seed"]`."""
        seeds, tokens = choose_seeds(seed, num_images), self.tokens(prompt, labels, layout, graph)
        size = check_output_size((self.card.side,) * 2 if size is None else size)
        chosen: dict[str, Any] = {"guidance": guidance, "steps": steps, "eta": eta}
        how = replace(self.card.defaults, **{name: x for name, x in chosen.items() if x is not None})
        return self.draw(tokens.expand(num_images, -1, -1), size, seeds, how)

    def tokens(self, text: Any = None, labels: Any = None, layout: Any = None, graph: Any = None) -> Tensor:
        """One condition as the denoiser's encoder takes it, (n, _)."""
        conditions = {"text": text or None, "labels": labels, "layout": layout, "graph": graph}
        given = {kind: value for kind, value in conditions.items() if value is not None}
        if len(given) > 1:
            raise InputError(f"Frido takes one condition at a time, and got {' and '.join(given)}. Keep one.")
        for kind in given:
            self.check_kind(kind)
        return torch.from_numpy(self.vocabulary.encode(*next(iter(given.items()), ()))).to(self.device)

    def check_kind(self, kind: str) -> None:
        if kind not in self.card.kinds:
            raise InputError(f"This model takes no {kind!r} condition. Use: {', '.join(self.card.kinds)}.")

    def grid(self, size: Size) -> tuple[int, int]:
        """The coarsest grid for a picture of this shape. Its short side is the one seen in training."""
        short = -(-self.card.side // self.tokenizer.config.stride)
        columns, rows = (round(short * min(side / min(size), LONGEST_SHAPE)) for side in size)
        return rows, columns

    def moments(self, tokens: Tensor, size: Size, seeds: Sequence[int], how: Denoising) -> Iterator[Moment]:
        return denoise(self.denoiser, tokens, self.null, self.grid(size), seeds, how)

    def draw(self, tokens: Tensor, size: Size, seeds: Sequence[int], how: Denoising) -> list[Image.Image]:
        """One picture for each condition (b, n, _) and seed."""
        at_once = PIXELS_AT_ONCE * (16 if self.device.type == "cuda" else 1)
        chunk, images = max(1, at_once // self.card.side**2), []
        for start in trange(0, len(seeds), chunk, desc="drawing", delay=2, leave=False, disable=None):
            part = slice(start, start + chunk)
            (last,) = deque(self.moments(tokens[part], size, seeds[part], how), maxlen=1)
            images += [resize(image, size) for image in self.decode(self.tokenizer.tokens(last.noisy))]
        for image, seed in zip(images, seeds):
            image.info["seed"] = seed
        return images

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> list[Tensor]:
        """RGB pictures of one size -> each scale's tokens (b, h, w)."""
        return self.tokenizer.encode(to_tensor(images).to(self.device))

    @torch.no_grad()
    def decode(self, tokens: Sequence[Tensor]) -> list[Image.Image]:
        """The tokens of all scales, or of the first few -> pictures."""
        return to_images(self.tokenizer.decode(tokens))

    def save(self, folder: str | os.PathLike[str]) -> None:
        config = {name: asdict(network.config) for name, network in self.networks.items()}
        write_model(
            Path(folder).expanduser(), self.networks, {"method": "frido", **config, "card": asdict(self.card)}
        )

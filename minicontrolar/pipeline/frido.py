"""Frido's pipeline: text, labels, a graph or a layout in, pictures out."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..common.errors import InputError
from ..common.images import Size, check_output_size, resize
from ..common.layouts import Graph, Layout
from ..datasets.base import Dataset, Example
from ..frido.conditions import Vocabulary
from ..frido.diffusion import Denoising, DenoisingStep, denoise
from ..frido.msvq import PyramidConfig, PyramidTokenizer
from ..frido.unet import DenoiserConfig, PyUNet
from .base import Images, Pipeline, choose_seeds, in_chunks, overridden
from .conditions import condition_of

PIXELS_AT_ONCE = 16 * 64 * 64  # CUDA takes 16 times this
LONGEST_SHAPE = 2  # a longer picture is made in this shape, and stretched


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


class FridoPipeline(Pipeline):
    method = "frido"
    card: FridoCard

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
    def kinds(self) -> list[str]:
        return self.card.kinds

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
        seed: int | None = None,
        num_images: int = 1,
        **settings: float | None,
    ) -> Images:
        """Pictures of one condition, or of none. `settings` are those of `card.defaults`, such as steps.

        Picture i uses `seed + i`, kept in its `info["seed"]`.
        """
        seeds, tokens = choose_seeds(seed, num_images), self.tokens(prompt, labels, layout, graph)
        size = check_output_size((self.card.side,) * 2 if size is None else size)
        denoising = overridden(self.card.defaults, settings)
        return self.generate_batch(tokens.expand(num_images, -1, -1), size, seeds, denoising)

    def generate_for(
        self, data: Dataset, examples: Sequence[Example], kind: str, seeds: Sequence[int], **settings: Any
    ) -> Images:
        conditions = [condition_of(example, kind, self.vocabulary) for example in examples]
        tokens = torch.stack([self.tokens(**{kind: condition or None}) for condition in conditions])
        return self.generate_batch(
            tokens, examples[0].image.size, seeds, overridden(self.card.defaults, settings)
        )

    def tokens(self, text: Any = None, labels: Any = None, layout: Any = None, graph: Any = None) -> Tensor:
        """One condition as the denoiser's encoder takes it, (n, _)."""
        conditions = {"text": text or None, "labels": labels, "layout": layout, "graph": graph}
        present = {kind: value for kind, value in conditions.items() if value is not None}
        if len(present) > 1:
            raise InputError(
                f"Frido takes one condition at a time, and got {' and '.join(present)}. Keep one."
            )
        for kind in present:
            self.check_kind(kind)
        return torch.from_numpy(self.vocabulary.encode(*next(iter(present.items()), ()))).to(self.device)

    def check_kind(self, kind: str) -> None:
        if kind not in self.card.kinds:
            raise InputError(f"This model takes no {kind!r} condition. Use: {', '.join(self.card.kinds)}.")

    def grid(self, size: Size) -> tuple[int, int]:
        """The coarsest grid for a picture of this shape. Its short side is the one seen in training."""
        short = -(-self.card.side // self.tokenizer.config.stride)
        columns, rows = (round(short * min(side / min(size), LONGEST_SHAPE)) for side in size)
        return rows, columns

    def denoise(
        self, tokens: Tensor, size: Size, seeds: Sequence[int], settings: Denoising
    ) -> Iterator[DenoisingStep]:
        return denoise(self.denoiser, tokens, self.null, self.grid(size), seeds, settings)

    def generate_batch(self, tokens: Tensor, size: Size, seeds: Sequence[int], settings: Denoising) -> Images:
        """One picture for each condition (b, n, _) and seed."""

        def work(part: slice) -> Images:
            (last,) = deque(self.denoise(tokens[part], size, seeds[part], settings), maxlen=1)
            return [resize(image, size) for image in self.decode(self.tokenizer.tokens(last.noisy))]

        at_once = PIXELS_AT_ONCE * (16 if self.device.type == "cuda" else 1)
        return in_chunks(seeds, at_once // self.card.side**2, work)

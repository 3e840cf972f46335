"""What the pipelines of both methods share: seeds, settings, chunks, the tokenizer, and saving."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from PIL import Image
from tqdm import trange

from ..common.errors import check_number, look_up
from ..common.images import Size, check_picture_count
from ..common.settings import Settings
from ..common.tensors import to_images, to_tensor
from ..datasets.base import Dataset, Example
from .folders import write_model

Images = list[Image.Image]
S = TypeVar("S", bound=Settings)


def choose_seeds(seed: int | None, count: int) -> range:
    """Picture i uses seed + i."""
    seed = secrets.randbelow(10**6) if seed is None else seed
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    check_picture_count(count)
    return range(int(seed), int(seed) + count)


def overridden(defaults: S, chosen: Mapping[str, Any]) -> S:
    """None keeps a default."""
    for name in chosen:
        look_up(asdict(defaults), name, "setting")
    return replace(defaults, **{name: value for name, value in chosen.items() if value is not None})


def in_chunks(seeds: Sequence[int], at_once: int, work: Callable[[slice], Images]) -> Images:
    """`work` makes the pictures of some of the seeds, so that memory stays bounded."""
    images, chunk = Images(), max(1, at_once)
    for start in trange(0, len(seeds), chunk, desc="generating", delay=2, leave=False, disable=None):
        images += work(slice(start, start + chunk))
    for image, seed in zip(images, seeds):
        image.info["seed"] = seed
    return images


class Pipeline(ABC):
    method: str
    tokenizer: Any
    card: Any

    @property
    @abstractmethod
    def networks(self) -> dict[str, Any]:
        """The tokenizer, then the network that generates, by the names of their files."""

    @property
    @abstractmethod
    def kinds(self) -> list[str]:
        """The kinds of control or of condition that it takes."""

    @abstractmethod
    def check_kind(self, kind: str) -> None: ...

    @abstractmethod
    def generate_for(
        self, data: Dataset, examples: Sequence[Example], kind: str, seeds: Sequence[int], **settings: Any
    ) -> Images:
        """One picture for each example, from its own prompt and its `kind` of control or condition."""

    @property
    def device(self) -> torch.device:
        return next(self.tokenizer.parameters()).device

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> Any:
        """RGB pictures of one size -> tokens (b, h, w). Frido has a list of those, one for each scale."""
        return self.tokenizer.encode(to_tensor(images).to(self.device))

    @torch.no_grad()
    def decode(self, tokens: Any, size: Size | None = None) -> Images:
        """Tokens -> pictures, cut to `size` if that is not a whole number of tokens."""
        width, height = size or (None, None)
        tokens = tokens.to(self.device) if torch.is_tensor(tokens) else tokens
        return to_images(self.tokenizer.decode(tokens)[..., :height, :width])

    def save(self, folder: str | os.PathLike[str]) -> None:
        configs = {name: asdict(network.config) for name, network in self.networks.items()}
        config = {"method": self.method, **configs, "card": asdict(self.card)}
        write_model(Path(folder).expanduser(), self.networks, config)

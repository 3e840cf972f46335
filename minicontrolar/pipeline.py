"""Prompts and pictures in, pictures out: what `minicontrolar.load` returns."""

import os
import secrets
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm import trange

from .controls import read_control
from .devices import pick_device
from .errors import InputError, check_number, look_up
from .images import Picture, Size, check_output_size, check_picture_count, open_image
from .model import Generator
from .model_files import Card, load_model, save_model
from .sampling import Sampling, sample
from .tensors import control_tensor, to_images, to_tensor
from .vq import Tokenizer

TOKENS_AT_ONCE = 8192  # many pictures are made in chunks, so memory stays bounded


class Pipeline:
    def __init__(self, tokenizer: Tokenizer, generator: Generator, card: Card) -> None:
        self.tokenizer, self.generator, self.card = tokenizer, generator, card

    @property
    def device(self) -> torch.device:
        return self.generator.codebook.device

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    def generate(
        self,
        prompt: str | None = None,
        control: Mapping[str, Picture] | None = None,
        size: Size | None = None,
        strength: float | None = None,
        guidance: float | None = None,
        seed: int | None = None,
        num_images: int = 1,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        prompt_guidance: float | None = None,
        min_p: float | None = None,
    ) -> list[Image.Image]:
        """Pictures of the class `prompt` that follow `control`, such as {"canny": edges}.

        Settings left out take the model's defaults. Picture i uses `seed + i`, kept in its `info["seed"]`.
        """
        chosen: dict[str, Any] = dict(strength=strength, guidance=guidance, prompt_guidance=prompt_guidance)
        chosen |= dict(temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p)
        defaults = self.card.defaults
        if not control or strength == 0:
            defaults = self.card.defaults_without_control or defaults
        settings = replace(defaults, **{k: v for k, v in chosen.items() if v is not None})
        seed = secrets.randbelow(10**6) if seed is None else seed
        check_number("seed", seed, 0, 2**31 - 1, whole=True)
        check_picture_count(num_images)
        size = None if size is None else check_output_size(size)
        label, maps = self.label(prompt), None
        if control is not None and not isinstance(control, Mapping):
            raise InputError(f"Name the control's kind: control={{{self.card.control_kinds[0]!r}: picture}}.")
        for kind, source in (control or {}).items():
            self.check_kind(kind)
            image = open_image(source)
            size = size or self.size_for(image.size)
            maps = [read_control(image, kind, size)]
        seeds = range(int(seed), int(seed) + num_images)
        return self.draw([label] * num_images, maps, size or self.size_for((64, 64)), seeds, settings)

    @torch.no_grad()
    def draw(
        self,
        labels: Sequence[int],
        maps: Sequence[Image.Image] | None,
        size: Size,
        seeds: Sequence[int],
        settings: Sampling,
    ) -> list[Image.Image]:
        """One picture for each label and seed. `maps` are at `size`: one for each picture, or one for all."""
        rows, columns = (-(-side // self.generator.stride) for side in reversed(size))
        chunk, images = max(1, TOKENS_AT_ONCE // (rows * columns)), []
        for start in trange(0, len(labels), chunk, desc="drawing", delay=2, leave=False, disable=None):
            part = slice(start, start + chunk)
            control = self.control_tensor(maps if len(maps) == 1 else maps[part]) if maps else None
            wanted = torch.tensor(labels[part], device=self.device)
            images += self.decode(
                sample(self.generator, wanted, control, (rows, columns), seeds[part], settings), size
            )
        for image, seed in zip(images, seeds):
            image.info["seed"] = seed
        return images

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> Tensor:
        """RGB pictures of one size -> tokens (b, h, w)."""
        return self.tokenizer.encode(to_tensor(images).to(self.device))

    @torch.no_grad()
    def decode(self, tokens: Tensor, size: Size | None = None) -> list[Image.Image]:
        """Tokens (b, h, w) -> pictures, cut to `size` if it is not a whole number of tokens."""
        width, height = size or (None, None)
        return to_images(self.tokenizer.decode(tokens.to(self.device))[..., :height, :width])

    def control_tensor(self, maps: Sequence[Image.Image]) -> Tensor:
        return control_tensor(maps, self.card.control_kinds[0], self.card.seg_labels).to(self.device)

    def check_kind(self, kind: str) -> None:
        if kind not in self.card.control_kinds:
            raise InputError(
                f"This model takes no {kind!r} control. Use: {', '.join(self.card.control_kinds)}."
            )

    def label(self, prompt: str | None) -> int:
        """The class that `prompt` names, whatever its case and spacing, in the singular or plural."""
        if prompt is None or prompt == "":
            return self.generator.no_prompt

        def stem(name: str) -> str:
            words = " ".join(unicodedata.normalize("NFC", name).casefold().split())
            return words[:-3] + "y" if words.endswith("ies") else words.removesuffix("s")

        close = [name for name in self.classes if stem(name) == stem(str(prompt))]
        return look_up(
            {name: i for i, name in enumerate(self.classes)}, close[0] if len(close) == 1 else prompt, "class"
        )

    def size_for(self, shape: Size) -> Size:
        """`shape` scaled into the trained range. If both sides cannot fit, the shorter one does."""
        shortest, longest = self.card.sides
        scale = max(min(1, longest / max(shape)), shortest / min(shape))
        return check_output_size((round(shape[0] * scale), round(shape[1] * scale)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        save_model(Path(folder).expanduser(), self.tokenizer, self.generator, self.card)


def load(name: str | os.PathLike[str] = "flowers", device: str | torch.device | None = None) -> Pipeline:
    """Open a bundled model or a run folder. Without `device`, take CUDA, then Apple's GPU, then the CPU."""
    device = pick_device(device)
    tokenizer, generator, card = load_model(name)
    return Pipeline(tokenizer.to(device), generator.to(device), card)

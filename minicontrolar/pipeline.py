"""Prompts and pictures in, pictures out: what `minicontrolar.load` returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm import trange

from .arguments import choose_seeds
from .card import Card, new_generator
from .controls import ramp, read_control
from .errors import InputError, check_number
from .images import Picture, Size, check_output_size, open_image, read_image, resize
from .masks import outside, read_mask
from .model import Generator, GeneratorConfig
from .model_folders import write_model
from .prompts import Label, Prompts
from .sampling import Sampling, sample
from .tensors import control_bytes, control_channels, to_images, to_tensor
from .vq import Tokenizer, TokenizerConfig

Maps = Mapping[str, Image.Image]


class Pipeline:
    tokens_at_once = 8192  # many pictures come in chunks, so memory stays bounded; CUDA takes 4 times this
    check_size = staticmethod(check_output_size)

    def __init__(
        self, tokenizer: Tokenizer, generator: Generator, card: Card, dtype: torch.dtype = torch.float32
    ) -> None:
        self.tokenizer, self.generator, self.card, self.dtype = tokenizer, generator, card, dtype

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Pipeline":
        """With untrained networks."""
        saved = config["card"]
        saved |= {
            key: Sampling(**saved[key]) for key in ("defaults", "defaults_without_control") if saved.get(key)
        }
        card = Card(**saved | {"sides": tuple(saved["sides"])})
        tokenizer = Tokenizer(TokenizerConfig(**config["tokenizer"]))
        return cls(tokenizer, new_generator(GeneratorConfig(**config["generator"]), tokenizer, card), card)

    @property
    def networks(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "generator": self.generator}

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
        strength: float | Mapping[str, float] | None = None,
        guidance: float | None = None,
        seed: int | None = None,
        num_images: int = 1,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        prompt_guidance: float | None = None,
        min_p: float | None = None,
        redraw: Picture | None = None,
        mask: Picture | None = None,
    ) -> list[Image.Image]:
        """Pictures of `prompt` that follow `control`, such as {"canny": edges}.

        Settings left out take the model's defaults. Picture i uses `seed + i`, kept in its `info["seed"]`.
        Given a picture to `redraw`, only the bright part of `mask` changes.
        """
        seeds, known = choose_seeds(seed, num_images), None
        size = None if size is None else self.check_size(size)
        if (redraw is None) != (mask is None):
            raise InputError("Give redraw and mask together: the picture, and which part of it may change.")
        label, original = self.label(prompt), None if redraw is None else read_image(redraw)
        if original:
            size = size or self.size_for(original.size)
        maps, size = self.read_controls(control, size)
        strengths = self.strengths(maps, strength)
        maps = {kind: maps[kind] for kind in maps if strengths[kind]}

        chosen: dict[str, Any] = dict(guidance=guidance, prompt_guidance=prompt_guidance, min_p=min_p)
        chosen |= dict(
            temperature=temperature, top_k=top_k, top_p=top_p, strength=max(strengths.values(), default=0)
        )
        settings = replace(
            self.card.sampling(bool(maps)), **{k: v for k, v in chosen.items() if v is not None}
        )
        if original and mask is not None:
            original, changing = resize(original, size), read_mask(mask, size)
            known = outside(self.encode([original]), changing, self.generator.stride)
        images = self.draw([label] * num_images, [maps], size, seeds, settings, strengths, known)
        for image in images if original else ():  # the tokenizer's copy of the rest is not exact
            image.paste(Image.composite(image, original, changing))  # type: ignore[arg-type]
        return images

    def read_controls(self, control: Mapping[str, Picture] | None, size: Size | None) -> tuple[Maps, Size]:
        """The maps as the model will see them, and the size of the result, which the first map may decide."""
        if control is not None and not isinstance(control, Mapping):
            raise InputError(
                f"Name the control's kind: control={{{[*self.card.control_kinds, 'canny'][0]!r}: picture}}."
            )
        maps = {}
        for kind, source in (control or {}).items():
            self.check_kind(kind)
            image = open_image(source)
            size = size or self.size_for(image.size)
            maps[kind] = self.read_map(image, kind, size)
        size = size or self.size_for((64, 64))
        return maps or ({"ramp": ramp(size)} if "ramp" in self.card.control_kinds else {}), size

    def read_map(self, image: Image.Image, kind: str, size: Size) -> Image.Image:
        return read_control(image, kind, size)

    def strengths(self, maps: Maps, strength: float | Mapping[str, float] | None) -> dict[str, float]:
        """One number for each map."""
        default = self.card.defaults.strength
        if not isinstance(strength, Mapping):
            check_number("strength", strength := default if strength is None else strength, 0, 10)
            return dict.fromkeys(maps, float(strength))
        for kind, value in strength.items():
            if kind not in maps:
                raise InputError(f"There is a strength for {kind!r}, but no such control. Give its map too.")
            check_number(f"The strength of {kind}", value, 0, 10)
        return {kind: float(strength.get(kind, default)) for kind in maps}

    def draw(
        self,
        labels: Sequence[Label],
        maps: Sequence[Maps],
        size: Size,
        seeds: Sequence[int],
        settings: Sampling,
        weights: Mapping[str, float] | None = None,
        known: Tensor | None = None,
    ) -> list[Image.Image]:
        """One picture for each label and seed. `maps` are at `size`: for each picture, or once for all.

        Several kinds of map are blended in proportion to their `weights`.
        """
        rows, columns = (-(-side // self.generator.stride) for side in reversed(size))
        at_once = self.tokens_at_once * (4 if self.device.type == "cuda" else 1)
        chunk, images, kinds = max(1, at_once // (rows * columns)), [], sorted(maps[0])
        shares = torch.tensor([weights[kind] if weights else 1.0 for kind in kinds], dtype=torch.float64)
        for start in trange(0, len(labels), chunk, desc="drawing", delay=2, leave=False, disable=None):
            part, control = slice(start, start + chunk), None
            own = maps if len(maps) == 1 else maps[part]
            if kinds:
                control = torch.stack(
                    [self.control_tensor([m[kind] for m in own], kind) for kind in kinds], 1
                )
            wanted, blend = torch.tensor(labels[part], device=self.device), (shares / shares.sum()).float()
            tokens = sample(
                self.generator, wanted, control, (rows, columns), seeds[part], settings,
                blend.expand(len(own), -1), known, self.dtype
            )  # fmt: skip
            images += self.decode(tokens, size)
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

    def control_tensor(self, maps: Sequence[Image.Image], kind: str | None = None) -> Tensor:
        """Maps of one kind, by default the model's first -> (b, channels, height, width) in [0, 1]."""
        channels = control_channels(self.card.control_kinds, self.card.seg_labels)
        values = [control_bytes(control, kind or self.card.control_kinds[0], channels) for control in maps]
        return torch.stack(values).to(self.device) / 255

    def check_kind(self, kind: str) -> None:
        if kind not in self.card.control_kinds:
            raise InputError(
                f"This model takes no {kind!r} control. Use: {', '.join(self.card.control_kinds)}."
            )

    @property
    def prompts(self) -> Prompts:
        return Prompts(
            self.generator.config.text, self.card.classes, self.card.words, self.card.longest_prompt
        )

    def label(self, prompt: str | None) -> Label:
        return self.prompts.label(prompt)

    def size_for(self, shape: Size) -> Size:
        """`shape` scaled into the trained range. If both sides cannot fit, the shorter one does."""
        shortest, longest = self.card.sides
        scale = max(min(1, longest / max(shape)), shortest / min(shape))
        return check_output_size((round(shape[0] * scale), round(shape[1] * scale)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        config = {name: asdict(network.config) for name, network in self.networks.items()}
        write_model(Path(folder).expanduser(), self.networks, config | {"card": asdict(self.card)})

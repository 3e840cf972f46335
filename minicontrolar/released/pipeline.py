"""`minicontrolar.load_released`: a released generator and its tokenizer -> the usual pipeline."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..common.devices import pick_device, pick_dtype, quickest_dtype
from ..common.errors import InputError, check_number, look_up
from ..common.images import MAX_OUTPUT_SIDE, Size, check_size, flatten
from ..common.pretrained import t5_width
from ..common.prompts import Label, match_name
from ..common.tensors import to_tensor
from ..controls import read_control
from ..pipeline.controlar import Card, ControlARPipeline, Maps
from ..variants.guidance import PromptGuidance
from . import keys, vq16
from .files import fill, locate, read_weights
from .generator import ReleasedGenerator, Unstored
from .keys import Weights, rename

AUTHORS_KINDS = {"hed": "softedge"} | {
    kind: kind for kind in ("canny", "softedge", "lineart", "depth", "seg")
}
Source = str | os.PathLike[str]


class ReleasedPipeline(ControlARPipeline):
    generator: Any
    tokens_at_once = 1024  # one picture's cache can take a gigabyte

    def label(self, prompt: str | int | None) -> Label:
        """A class is ImageNet's number, or one of its names."""
        if self.generator.config.text or prompt in (None, ""):
            return super().label(prompt)  # type: ignore[arg-type]
        if not str(prompt).strip().isdecimal() and len(self.classes) == 1000:
            from timm.data import ImageNetInfo

            texts = enumerate(ImageNetInfo().label_descriptions())
            pairs = [(name.strip(), number) for number, text in texts for name in text.split(",")]
            wanted = match_name(prompt, list(dict(pairs)), "class")
            first, *others = (number for name, number in pairs if name == wanted)
            if others:
                raise InputError(
                    f"ImageNet has several classes {wanted!r}. Give the number: {first} or {others[0]}."
                )
            return first
        return super().label(str(prompt))

    def read_controls(self, control: Any, size: Size | None) -> tuple[Maps, Size]:
        maps, size = super().read_controls(control, size)
        if len(maps) > 1:
            raise InputError("A released model takes one control at a time. Keep one.")
        return maps, size

    def read_map(self, image: Image.Image, kind: str, size: Size) -> Image.Image:
        if kind == "seg":  # the released model reads colours, in the palette of its training data
            return flatten(image, "black").resize(size, Image.Resampling.NEAREST)
        if kind == "depth" and image.mode == "L":  # the authors do not stretch it
            return image.resize(size, Image.Resampling.BICUBIC)
        return read_control(image, kind, size)

    def stack(self, maps: Sequence[Maps]) -> Tensor:
        images = [control.convert("RGB") for own in maps for control in own.values()]
        return (to_tensor(images).to(self.device) + 1) / 2

    def control_tokens(self, maps: Sequence[Maps], strengths: Mapping[str, float]) -> Tensor | None:
        return self.generator.encode_control(self.stack(maps)) if strengths else None

    def check_kind(self, kind: str) -> None:
        if not self.card.control_kinds:
            raise InputError("This file is a plain LlamaGen, which takes no control. Use a ControlAR file.")
        super().check_kind(kind)

    def check_size(self, size: object) -> Size:
        stride, most = self.generator.stride, max(self.generator.config.fixed_grid, 32) ** 2
        width, height = check_size(size, most * stride**2)
        check_number("The size's longer side", max(width, height), 1, MAX_OUTPUT_SIDE)
        return width, height

    def size_for(self, shape: Size) -> Size:
        """The one size that it was trained at. The multi-resolution files take `shape`, at that area."""
        side, stride = self.card.sides[0], self.generator.stride
        if self.card.sides[0] == self.card.sides[1]:
            return side, side
        width, height = (
            stride * max(1, round(side * length / math.prod(shape) ** 0.5 / stride)) for length in shape
        )
        return width, height

    def save(self, folder: Source) -> None:
        raise InputError("A released model stays in its own files. Open those again with load_released.")


def rotary_side(name: str, released: Weights, stride: int) -> int:
    """The side of the fixed position grid. Only ControlAR's files reveal it, in an unused table."""
    table, pixels = released.get("condition_mlp.uncond_embedding"), re.search(r"_(256|384|512)\b", name)
    if table is None and not pixels:
        raise InputError(f"{name!r} does not tell its training size. Give grid, such as 16 for 256 pixels.")
    return math.isqrt(len(table)) if table is not None else int(pixels[1]) // stride  # type: ignore[index]


def control_kinds(path: Path, kind: str | None) -> list[str]:
    """What a ControlAR file was trained on. Only its name can tell."""
    named = [AUTHORS_KINDS[word] for word in re.split(r"[\W_]", path.stem.lower()) if word in AUTHORS_KINDS]
    named = ["canny", "softedge", "lineart"] if path.stem == "edge_base" else named[:1]
    if kind and named and kind not in named:
        raise InputError(
            f"{path.name} takes {' or '.join(named)}, and not {kind}. Change the kind, or the file."
        )
    if not (kind or named):
        raise InputError(f"Say which control {path.name} was trained on, as in kind='canny'.")
    return [kind] if kind else named


def load_released(
    model: Source,
    tokenizer: Source,
    kind: str | None = None,
    text_encoder: str = "google/flan-t5-xl",
    dtype: str | torch.dtype | None = None,
    device: str | torch.device | None = None,
    grid: int | None = None,
) -> ReleasedPipeline:
    """Open the authors' files, by path or by name. `kind` is the control, if the file's name lacks it."""
    device, dtype = pick_device(device), pick_dtype(dtype) if dtype else None
    kind = kind and look_up(AUTHORS_KINDS, kind, "control kind")
    path, vq_path = locate(model), locate(tokenizer)
    vq_weights, released = rename(read_weights(vq_path), vq16.RULES, vq16.IGNORED), read_weights(path)
    if "quantizer.vectors" not in vq_weights or "tok_embeddings.weight" not in released:
        raise InputError(
            "Give a LlamaGen or ControlAR file first, and then its tokenizer, such as vq_ds16_t2i.pt."
        )
    text, controlled = "cls_embedding.uncond_embedding" in released, "adapter_mlp.fc1.weight" in released
    family, other = ("t2i", "c2i") if text else ("c2i", "t2i")
    if other in vq_path.name:  # the two have one shape, and would draw noise for each other
        raise InputError(f"{vq_path.name} is the other family's. This model needs vq_ds16_{family}.pt.")
    kinds = control_kinds(path, kind) if controlled else []

    try:
        with torch.device("meta"):  # no memory until the file's own tensors are put in place
            vq = vq16.VQ16(vq_weights)
            grid = grid or rotary_side(path.stem, released, vq.stride)
            check_number("grid", grid, 1, 128, whole=True)
            weights, released = keys.our_names(released), {}
            small = controlled and len(weights["vit.norm.weight"]) <= 384
            config = Unstored(text_encoder * text, grid, nearest=small and kinds[0] in ("canny", "seg"))
            generator = ReleasedGenerator(weights, config, vq.stride)
    except KeyError as error:
        raise InputError(f"The files are not in the released layout: {error} is missing.") from None
    if len(vq.quantizer.vectors) != len(generator.last.weight):
        raise InputError(
            f"{path.name} and {vq_path.name} have different numbers of codes. Use the matching tokenizer."
        )
    if text and (width := t5_width(text_encoder)) != generator.no_caption.shape[1]:
        raise InputError(
            f"{text_encoder!r} has {width} features, and {path.name} reads {generator.no_caption.shape[1]}. "
            "Name the text_encoder that it was trained with: for the released files, google/flan-t5-xl."
        )
    dtype = dtype or quickest_dtype(device, generator.last.in_features)
    fill(vq, vq_weights, vq_path, device, dtype)
    fill(generator, weights, path, device, dtype)

    sides = (512, 1024) if grid == 48 and controlled else (grid * vq.stride,) * 2
    defaults = (
        PromptGuidance(guidance=7.5, top_k=1000)
        if text and not controlled
        else PromptGuidance(guidance=4.0, top_k=2000)
    )
    card = Card([str(number) for number in range(generator.no_prompt)], kinds, sides, defaults=defaults)
    return ReleasedPipeline(vq, generator, card)  # type: ignore[arg-type]

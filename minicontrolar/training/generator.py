"""Teaching the generator to predict a picture's tokens from its prompt and its control maps."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..common.errors import look_up
from ..common.images import Size, check_sides, labelled
from ..common.layers import ResidualBlock
from ..common.prompts import Label
from ..common.settings import Settings, parse_names, setting
from ..common.tensors import to_tensor
from ..controls import KINDS, coarse_colours, outlines, spelled, visible
from ..controls.channels import control_bytes
from ..controls.drawings import sketch, strokes
from ..datasets.augment import Recoloured, augmented
from ..datasets.base import Dataset, Example, random_size
from ..datasets.colour_names import main_colour
from ..encoder import ViTEncoder
from ..pipeline import ControlARPipeline
from ..pipeline.folders import fingerprint
from ..variants.blending import blend_controls
from ..variants.blind import blindfold
from ..variants.foresight import Foresight, hue_map
from ..variants.teacher import Pupil, teacher_features
from .optimizers import make_optimizers
from .task import Task


@dataclass(frozen=True)
class GeneratorTraining(Settings):
    kind: str = "canny"  # or several, such as "canny,depth"
    sides: tuple[int, int] = (48, 128)  # each batch takes its width and its height from this range
    batch_tokens: int = setting(4096, 1, 10**7)  # so a batch of large pictures has fewer of them
    lr: float = setting(4e-3)
    drop_prompt: float = setting(0.1, 0, 1)  # dropped independently, so that either can be given alone
    drop_control: float = setting(0.2, 0, 1)
    outlines: float = setting(0.15, 0, 1)  # the share of edge maps cut down to their main lines
    side_step: int = setting(1, 1, 10**7)  # in tokens
    max_tokens: int = setting(0)  # MR-ControlAR's budget for one picture; 0 is none
    pairs: float = setting(0.0, 0, 1)  # the share of pictures that get a blend of two kinds of control
    drop_words: float = setting(0.0, 0, 1)  # the share of captions that lose some words
    foresight: float = setting(0.0, 0, 100)  # the weight of the extra loss in variants/foresight.py
    pool: int = setting(0, 0, 10**7)  # pictures of each size to keep on the device; 0 keeps none
    sketches: float = setting(0.0, 0, 1)  # the share of edge maps made like a person's drawing
    colours: float = setting(0.4, 0, 1)  # the share of pictures that get the colour control beside another
    blind: float = setting(0.0, 0, 1)  # the share of pictures whose tokens are hidden; see variants/blind.py
    augment: bool = False  # tilt and relight the photos, if their maps come from a filter
    recolour: float = setting(0.0, 0, 1)  # with that and colour words, the share of photos to repaint
    teacher: float = setting(0.0, 0, 100)  # the weight of the extra loss in variants/teacher.py
    favour_small: float = setting(1.5, 0, 10)  # how much more often short sides come; 0 is the paper's

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sides(self.sides)
        for kind in self.kinds:
            look_up(KINDS, kind, "control kind")

    @property
    def kinds(self) -> list[str]:
        names = dict.fromkeys(map(spelled, parse_names(self.kind)))
        return sorted(names, key=lambda kind: kind == "colour")  # which comes last


class GeneratorTask(Task):
    name = "generator"

    def __init__(
        self,
        pipe: ControlARPipeline,
        data: Dataset,
        config: GeneratorTraining,
        device: torch.device | None = None,
    ) -> None:
        super().__init__(data, int(np.clip(64, *config.sides)), device)
        self.pipe, self.config, self.prompts = pipe, config, pipe.prompts
        self.generator = model = pipe.generator.to(self.device)
        self.tokenizer = pipe.tokenizer.to(self.device).eval()
        aids: dict[str, nn.Module] = {"foresight": Foresight(model)} if config.foresight else {}
        aids |= {"pupil": Pupil(model)} if config.teacher else {}
        self.aids: Any = nn.ModuleDict(aids).to(self.device)
        self.networks = nn.ModuleDict({"generator": model, **aids}) if aids else model
        self.settings = asdict(model.config) | asdict(config)
        self.settings |= {"data": data.fingerprint, "tokenizer": fingerprint(self.tokenizer)}

        # Beside other kinds, colour is laid over them, and is dropped on its own.
        self.main_kinds = [kind for kind in config.kinds if kind != "colour"] or ["colour"]
        self.overlaid = self.main_kinds != config.kinds
        channels = [kind for kind, count in pipe.card.channels.items() for _ in range(count)]
        self.is_main = torch.tensor([kind in self.main_kinds for kind in channels])

        hidden: list[nn.Module] = [m for m in model.backbone.modules() if isinstance(m, nn.Linear)]
        hidden += [model.fusion, model.embedding, model.head, model.code_features[2]]
        hidden += [model.get_submodule("text.mlp")] if self.prompts.text else []
        hidden += [model.get_submodule("colour_path.out")] if "colour" in config.kinds else []
        hidden += [module for module in model.encoder.modules() if isinstance(module, ResidualBlock)]
        pretrained = [model.encoder] if isinstance(model.encoder, ViTEncoder) else []
        self.optimizers = make_optimizers(self.networks, hidden, config.lr, pretrained)

    def shape(self, rng: np.random.Generator) -> tuple[int, Size, int]:
        config, stride = self.config, self.generator.stride
        size = random_size(
            rng, config.sides, config.side_step * stride, config.max_tokens * stride**2, config.favour_small
        )
        return max(1, round(config.batch_tokens * stride**2 / (size[0] * size[1]))), size, config.pool

    def label(self, example: Example, rng: np.random.Generator | None) -> Label:
        if self.prompts.text:
            words = self.prompts.sayable(example.caption).split()
            if rng and rng.random() < self.config.drop_words:
                words = [word for word in words if rng.random() < 0.7]
            return self.prompts.label(" ".join(words))
        if rng and self.prompts.colours and (isinstance(example, Recoloured) or rng.random() < 0.3):
            # With no clear colour it gets no prompt, or a bare class would come to mean "no clear subject".
            colour = main_colour(example.image)
            alone = not colour or rng.random() < 0.12
            return self.prompts.coloured(self.generator.no_prompt if alone else example.label, colour)
        return example.label

    def control(self, example: Example, kind: str, rng: np.random.Generator | None) -> Image.Image:
        """With `rng`, the map may be as rough as those that people make."""
        photo, config = example.image, self.config
        if rng and kind == "canny" and (chance := rng.random()) < config.outlines + config.sketches:
            return outlines(photo, blur=rng.uniform(1, 2)) if chance < config.outlines else sketch(photo, rng)
        if rng and kind == "colour":
            return (
                strokes(photo, rng) if rng.random() < 0.55 else coarse_colours(photo, 8 * 3 ** rng.random())
            )
        return example.control(kind)

    def maps(self, example: Example, kinds: Sequence[str], rng: np.random.Generator | None) -> Tensor:
        overlay = {"colour": self.control(example, "colour", rng)} if rng and self.overlaid else {}
        groups = [{kind: self.control(example, kind, rng)} | overlay for kind in kinds]
        return torch.stack([control_bytes(group, self.pipe.card.channels) for group in groups])

    def load(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Tensor]:
        """Pixels, labels, and one or two maps each as bytes (b, maps, channels, height, width)."""
        kinds, maps, data = self.main_kinds, [], self.data
        if rng and self.config.augment and not (data.paired or data.seg_labels or data.needs_network):
            examples = [
                augmented(e, rng, self.config.recolour * bool(self.prompts.colours)) for e in examples
            ]
        for i, example in enumerate(examples):
            chosen = rng.permutation(kinds).tolist() if rng else [kinds[i % len(kinds)]]
            maps.append(self.maps(example, chosen[: 2 if self.config.pairs else 1], rng))
        labels = torch.tensor([self.label(example, rng) for example in examples])
        return [to_tensor([example.image for example in examples]), labels, torch.stack(maps)]

    def encode(self, batch: list[Tensor]) -> list[Tensor]:
        pixels, labels, maps = batch
        tokens = self.tokenizer.encode(pixels)
        features = [teacher_features(pixels, grid_of(tokens))] if self.config.teacher else []
        return [tokens, labels, maps, hue_map(pixels, self.generator.stride), *features]

    def loss(self, batch: list[Tensor], rng: np.random.Generator) -> Tensor:
        config, model, (tokens, labels, maps, hues, *features) = self.config, self.generator, batch
        dice = torch.from_numpy(rng.random((4, len(labels)), np.float32))
        prompted, controlled = dice[0] >= config.drop_prompt, dice[1] >= config.drop_control
        labels[~prompted] = model.no_prompt
        if self.overlaid:
            coloured = torch.from_numpy(rng.random(len(labels)) < config.colours)
            kept = torch.where(self.is_main, controlled[:, None], coloured[:, None])
            maps, controlled = maps * kept.to(self.device)[:, None, :, None, None], controlled | coloured
        second = dice[2] * (dice[3] < config.pairs) * (maps.shape[1] > 1)
        weights = torch.stack([1 - second, second][: maps.shape[1]], dim=1) * controlled[:, None]

        with ExitStack() as hooks:
            seen = {name: hooks.enter_context(aid.watching(model)) for name, aid in self.aids.items()}
            if config.blind:
                hooks.enter_context(blindfold(model, config.blind, rng))
            control = blend_controls(model, maps / 255, weights)
            cond = model.condition(labels, control, grid_of(tokens), controlled)
            loss = model.loss(tokens, cond)
        if config.foresight:
            aid = self.aids.foresight(seen["foresight"], hues, cond.plan, prompted, controlled)
            loss = loss + config.foresight * aid
        if config.teacher:
            loss = loss + config.teacher * self.aids.pupil(
                *seen["pupil"], control, *features, cond.plan, controlled
            )
        return loss

    @torch.no_grad()
    def held_out_loss(self) -> float:
        tokens, labels, maps, *_ = self.held_out_batch()
        strength = float(self.config.drop_control < 1)  # to a model that never had a control, one is noise
        control = self.generator.encode_control(maps[:, 0] / 255)
        cond = self.generator.condition(labels, control, grid_of(tokens), strength)
        return self.generator.loss(tokens, cond).item()

    def samples(self) -> Image.Image:
        examples = self.held_out[:8]
        generate = partial(self.pipe.generate_for, self.data, examples, seeds=range(len(examples)))
        rows = {"held out": [example.image for example in examples]}
        for kind in self.config.kinds:
            rows[f"its {kind} map"] = [visible(example.control(kind), kind) for example in examples]
            rows[f"from {kind} and prompt"] = generate(kind)
        return labelled(rows | {"from the prompt alone": generate(kind, strength=0)})


def grid_of(tokens: Tensor) -> tuple[int, int]:
    return tokens.shape[1], tokens.shape[2]

"""Recipes: the settings that take a data set to a finished model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .card import Card, new_generator
from .datasets import Dataset, Photos
from .datasets.base import random_size
from .frido.recipes import FRIDO
from .model import GeneratorConfig
from .pipeline import Pipeline
from .sampling import Sampling
from .stages import Stages, run_recipe
from .tasks.generator import GeneratorTask, GeneratorTraining
from .tasks.tokenizer import TokenizerTraining
from .training import Budget
from .vq import Tokenizer, TokenizerConfig

__all__ = ["RECIPES", "Recipe", "run_recipe"]


@dataclass(frozen=True)
class Recipe(Stages):
    """For ControlAR."""

    tokenizer: TokenizerConfig = TokenizerConfig()
    generator: GeneratorConfig = GeneratorConfig(width=128, depth=4)
    generator_training: GeneratorTraining = GeneratorTraining(sides=(48, 96), batch_tokens=3072)
    defaults: Sampling = Sampling(min_p=0.05)
    defaults_without_control: Sampling | None = Sampling()

    def card(self, data: Dataset, command: str = "") -> Card:
        how = self.generator_training
        words, longest = data.vocabulary() if self.generator.text == "words" else ([], 0)
        card = Card(data.classes, how.kinds, how.sides, data.seg_labels, self.defaults, command)
        return replace(
            card, defaults_without_control=self.defaults_without_control, words=words, longest_prompt=longest
        )

    def new_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer)

    def new_pipeline(self, tokenizer: Tokenizer, card: Card, pretrained: bool = False) -> Pipeline:
        return Pipeline(tokenizer, new_generator(self.generator, tokenizer, card, pretrained), card)

    def new_task(self, pipe: Pipeline, data: Dataset, device: torch.device | None = None) -> GeneratorTask:
        return GeneratorTask(
            pipe.generator, pipe.tokenizer, data, self.generator_training, device, pipe.card.sampling
        )

    def suited_to(self, data: Dataset) -> "Recipe":
        if not isinstance(data, Photos):
            return self
        wishes = {
            "text=words": data.captioned and not self.generator.text,
            "outlines=0": data.paired,  # those would come from the photo, and not from its given map
            "kind=seg": data.masked,
            "kind=depth": bool(data.reading.depth_model),
        }
        return self.changed([setting for setting, wanted in wishes.items() if wanted])

    def rehearse(self, data: Dataset) -> None:
        how, stride = self.generator_training, self.tokenizer.stride
        size = random_size(np.random.default_rng(0), how.sides, stride, how.max_tokens * stride**2)
        for kind in how.kinds:
            data.example(data.train[0], size).control(kind)
        super().rehearse(data)

    def like(self, start: Pipeline) -> "Recipe":
        """For fine-tuning `start`: its architecture, controls and sizes, at half the learning rate."""
        how = replace(
            self.generator_training, kind=",".join(start.card.control_kinds), sides=start.card.sides
        )
        parts = {"tokenizer": start.tokenizer.config, "generator": start.generator.config}
        return replace(self, **parts, generator_training=replace(how, lr=how.lr / 2))  # type: ignore[arg-type]


SCENES = Recipe(
    tokenizer=TokenizerConfig(encoder_kernel=1, decoder_width=64, decoder_blocks=3),
    tokenizer_training=TokenizerTraining(sides=(48, 96), batch=8, lr=3e-3),
    tokenizer_budget=Budget(steps=3000),
    generator=GeneratorConfig(
        width=128, depth=5, encoder="survey-cnn", text="words", canvas=True, find_words=True
    ),
    generator_training=GeneratorTraining(
        kind="canny,softedge,lineart,depth,seg",
        batch_tokens=2560,
        lr=5e-3,
        drop_control=0.5,
        outlines=0.1,
        max_tokens=768,
        pairs=0.2,
        drop_words=0.05,
        foresight=0.1,
    ),
    generator_budget=Budget(steps=12000),
    defaults=Sampling(temperature=0.9),
    defaults_without_control=None,
)
RAMP = replace(
    SCENES,
    generator=GeneratorConfig(96, 3, 3, "raster", encoder="waves", text="words", fixed_grid=16),
    generator_training=GeneratorTraining(
        "ramp", (40, 96), 1728, lr=6e-3, drop_control=0.25, side_step=2, max_tokens=256, foresight=0.1
    ),
    generator_budget=Budget(steps=5000),
    defaults=Sampling(),
)
RECIPES: dict[str, Any] = {
    "default": Recipe(),
    "flowers": Recipe(
        tokenizer=TokenizerConfig(codes=4096, encoder_width=80, encoder_blocks=3),
        tokenizer_training=TokenizerTraining(batch=8, lr=4e-3),
        tokenizer_budget=Budget(steps=7000),
        generator=GeneratorConfig(width=192, depth=5, heads=3),
        generator_training=GeneratorTraining(batch_tokens=3072),
        generator_budget=Budget(steps=5000),
        decoder_training=TokenizerTraining(
            batch=6, lr=1e-3, perceptual=1.0, adversarial=0.2, decoder_only=True
        ),
        decoder_budget=Budget(steps=2500),
        defaults=Sampling(guidance=4.0, prompt_guidance=6.0, min_p=0.15),
        defaults_without_control=Sampling(guidance=8.0, temperature=1.7, min_p=0.01),
    ),
    "clothes": Recipe(
        tokenizer=TokenizerConfig(codes=2048, decoder_width=80),
        tokenizer_training=TokenizerTraining(sides=(48, 96), batch=8, lr=4e-3),
        tokenizer_budget=Budget(steps=5000),
        generator=GeneratorConfig(width=160, depth=5, heads=4),
        generator_training=GeneratorTraining(
            sides=(48, 96), batch_tokens=3072, drop_control=0.1, outlines=0.5
        ),
        generator_budget=Budget(steps=6000),
        decoder_training=TokenizerTraining(
            (48, 96), 6, 1e-3, perceptual=1.0, adversarial=0.1, decoder_only=True
        ),
        decoder_budget=Budget(steps=1500),
        defaults=Sampling(guidance=1.75, min_p=0.03),
    ),
    "scenes-tiny": Recipe(
        tokenizer=TokenizerConfig(codes=512, encoder_kernel=1, decoder_width=48, decoder_blocks=3),
        tokenizer_training=TokenizerTraining(sides=(48, 48), batch=8, lr=3e-3),
        tokenizer_budget=Budget(steps=2000),
        generator=GeneratorConfig(width=96, depth=3, heads=3, order="raster", encoder="small-cnn"),
        generator_training=GeneratorTraining(
            sides=(48, 48), batch_tokens=12 * 144, lr=6e-3, drop_control=0.4, outlines=0
        ),
        generator_budget=Budget(steps=2400),
        defaults=Sampling(guidance=1.0, prompt_guidance=2.0, temperature=0.8),
        defaults_without_control=None,
    ),
    "scenes": SCENES,
    "frido": FRIDO,
    "scenes-ramp": RAMP,
    "scenes-rows": RAMP.changed(["fixed_grid=0"]),
}
RECIPES["scenes-mamba"] = RECIPES["scenes-tiny"].changed(["backbone=mamba", "depth=6", "heads=4"])

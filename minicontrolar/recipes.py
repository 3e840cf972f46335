"""Recipes: the settings and the stages that take a data set to a finished model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from . import parallel
from .datasets import Dataset
from .datasets.base import random_size
from .errors import InputError, check_number, look_up
from .model import GeneratorConfig
from .model_files import Card, new_generator, refuse_finished
from .pipeline import Pipeline
from .sampling import Sampling
from .tasks.generator import GeneratorTask, GeneratorTraining
from .tasks.tokenizer import TokenizerTask, TokenizerTraining
from .training import Budget, Task, train
from .vq import Tokenizer, TokenizerConfig

TOKENIZER_SHARE, GENERATOR_SHARE, DECODER_SHARE = 3, 7, 2  # how a budget in minutes is divided


@dataclass(frozen=True)
class Recipe:
    tokenizer: TokenizerConfig = TokenizerConfig()
    tokenizer_training: TokenizerTraining = TokenizerTraining(sides=(48, 96))
    tokenizer_budget: Budget = Budget(minutes=3)
    generator: GeneratorConfig = GeneratorConfig(width=128, depth=4)
    generator_training: GeneratorTraining = GeneratorTraining(sides=(48, 96), batch_tokens=3072)
    generator_budget: Budget = Budget(minutes=7)
    decoder_training: TokenizerTraining | None = None  # a last stage, which sharpens the tokenizer's decoder
    decoder_budget: Budget = Budget(minutes=2)
    defaults: Sampling = Sampling(min_p=0.05)
    defaults_without_control: Sampling | None = Sampling()

    def lasting(self, minutes: float | None, steps: int | None, new_tokenizer: bool = True) -> "Recipe":
        """The same recipe with `minutes` for the whole run, or `steps` for each stage."""
        if minutes is None and steps is None:
            return self
        Budget(steps, minutes)  # so that an error quotes the user's own numbers
        total = (
            TOKENIZER_SHARE * new_tokenizer + GENERATOR_SHARE + DECODER_SHARE * bool(self.decoder_training)
        )
        first, second, third = (
            Budget(steps, minutes and minutes * share / total)
            for share in (TOKENIZER_SHARE, GENERATOR_SHARE, DECODER_SHARE)
        )
        return replace(self, tokenizer_budget=first, generator_budget=second, decoder_budget=third)

    def card(self, data: Dataset, command: str = "") -> Card:
        how = self.generator_training
        words, longest = data.vocabulary() if self.generator.text == "words" else ([], 0)
        card = Card(data.classes, how.kinds, how.sides, data.seg_labels, self.defaults, command)
        return replace(
            card, defaults_without_control=self.defaults_without_control, words=words, longest_prompt=longest
        )

    def changed(self, settings: Sequence[str]) -> "Recipe":
        """The same recipe with other settings for its generator, each written as NAME=VALUE."""
        parts: dict[str, Any] = {
            "generator": asdict(self.generator),
            "training": asdict(self.generator_training),
        }
        homes = {name: part for part in parts.values() for name in part}
        for name, _, text in (setting.partition("=") for setting in settings):
            old = look_up(homes, name, "setting")[name]
            try:
                homes[name][name] = parse_like(old, text)
            except (ValueError, KeyError):
                example = f"{old[0]},{old[1]}" if isinstance(old, tuple) else old
                raise InputError(f"{name} takes a value like {example}, not {text!r}.") from None
        return replace(
            self,
            generator=GeneratorConfig(**parts["generator"]),
            generator_training=GeneratorTraining(**parts["training"]),
        )


def parse_like(old: Any, text: str) -> Any:
    if isinstance(old, tuple):
        low, high = map(int, text.split(","))
        return low, high
    return {"true": True, "false": False}[text.lower()] if isinstance(old, bool) else type(old)(text)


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
RECIPES = {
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
    "scenes-ramp": RAMP,
    "scenes-rows": RAMP.changed(["fixed_grid=0"]),
}
RECIPES["scenes-mamba"] = RECIPES["scenes-tiny"].changed(["backbone=mamba", "depth=6", "heads=4"])


def check_folder(out: Path) -> None:
    """A run goes into a new or empty folder, or into its own unfinished one."""
    refuse_finished(out)
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / "training").is_dir()):
        raise InputError(f"{str(out)!r} exists and is not a training run. Use a new or empty folder.")


def rehearse(recipe: Recipe, data: Dataset, card: Card) -> None:
    """Meet any mistake in the generator's settings now, and not after the tokenizer has trained."""
    how, stride = recipe.generator_training, recipe.tokenizer.stride
    size = random_size(np.random.default_rng(0), how.sides, stride, how.max_tokens * stride**2)
    for kind in how.kinds:
        data.example(data.train[0], size).control(kind)
    new_generator(recipe.generator, Tokenizer(recipe.tokenizer), card)


def run_recipe(
    recipe: Recipe,
    data: Dataset,
    out: str | Path,
    tokenizer: Tokenizer | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    command: str = "",
) -> Pipeline:
    """Train a model into `out`, or resume the run there. A given `tokenizer` skips the first stage."""
    out, how = Path(out).expanduser(), recipe.generator_training
    check_folder(out)
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    card = recipe.card(data, command)
    rehearse(recipe, data, card)
    record: dict[str, Any] = {"seed": seed, "pictures": len(data.train), "held_out": len(data.held_out)}

    def run_stage(task: Task, budget: Budget) -> None:
        *_, last = train(task, budget, out / "training" / task.name, seed)
        record[task.name] = task.settings | asdict(last)

    try:
        lock = FileLock(out / "training" / "run.lock", blocking=False)
        with parallel.joined(device) as device, lock if parallel.rank() == 0 else nullcontext():
            torch.manual_seed(seed)
            if tokenizer is None:
                tokenizer = Tokenizer(recipe.tokenizer)
                run_stage(
                    TokenizerTask(tokenizer, data, recipe.tokenizer_training, device), recipe.tokenizer_budget
                )
            torch.manual_seed(seed)
            generator = new_generator(recipe.generator, tokenizer, card, pretrained=True)
            run_stage(
                GeneratorTask(generator, tokenizer, data, how, device, card.sampling), recipe.generator_budget
            )
            if recipe.decoder_training:
                torch.manual_seed(seed)
                run_stage(
                    TokenizerTask(tokenizer, data, recipe.decoder_training, device), recipe.decoder_budget
                )
            pipeline = Pipeline(tokenizer, generator, replace(card, training=record))
            if parallel.rank() == 0:
                pipeline.save(out)
    except Timeout:
        raise InputError(f"Another process is training in {str(out)!r}. Wait for it, or stop it.") from None
    return pipeline

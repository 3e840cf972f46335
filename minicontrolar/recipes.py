"""Recipes: the settings and the stages that take a data set to a finished model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from .controls import KINDS
from .datasets import Dataset
from .devices import pick_device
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
}


def check_folder(out: Path) -> None:
    """A run goes into a new or empty folder, or into its own unfinished one."""
    refuse_finished(out)
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / "training").is_dir()):
        raise InputError(f"{str(out)!r} exists and is not a training run. Use a new or empty folder.")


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
    out, device, how = Path(out).expanduser(), pick_device(device), recipe.generator_training
    check_folder(out)
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    look_up(KINDS, how.kind, "control kind")
    data.example(data.train[0], (how.sides[0],) * 2).control(how.kind)  # fail now, not after the tokenizer
    card = Card(
        data.classes,
        [how.kind],
        how.sides,
        data.seg_labels,
        recipe.defaults,
        command,
        recipe.defaults_without_control,
    )
    record: dict[str, Any] = {"seed": seed, "pictures": len(data.train), "held_out": len(data.held_out)}

    def run_stage(task: Task, budget: Budget) -> None:
        *_, last = train(task, budget, out / "training" / task.name, seed)
        record[task.name] = task.settings | asdict(last)

    try:
        with FileLock(out / "training" / "run.lock", blocking=False):
            torch.manual_seed(seed)
            if tokenizer is None:
                tokenizer = Tokenizer(recipe.tokenizer)
                run_stage(
                    TokenizerTask(tokenizer, data, recipe.tokenizer_training, device), recipe.tokenizer_budget
                )
            torch.manual_seed(seed)
            generator = new_generator(recipe.generator, tokenizer, card, pretrained=True)
            run_stage(GeneratorTask(generator, tokenizer, data, how, device), recipe.generator_budget)
            if recipe.decoder_training:
                torch.manual_seed(seed)
                run_stage(
                    TokenizerTask(tokenizer, data, recipe.decoder_training, device), recipe.decoder_budget
                )
            pipeline = Pipeline(tokenizer, generator, replace(card, training=record))
            pipeline.save(out)
    except Timeout:
        raise InputError(f"Another process is training in {str(out)!r}. Wait for it, or stop it.") from None
    return pipeline

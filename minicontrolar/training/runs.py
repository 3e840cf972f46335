"""What the recipes of both methods share: a tokenizer, then a generator, then perhaps a sharper decoder."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock, Timeout

from ..common.errors import InputError, check_number, look_up
from ..common.files import is_run
from ..datasets import Dataset, Photos
from ..datasets.provenance import contents, split_record
from ..pipeline import ControlARPipeline, FridoPipeline
from ..pipeline.folders import refuse_finished
from . import parallel
from .checkpoints import read_checkpoint
from .denoiser import DenoiserTask
from .fine_tuning import TUNINGS, fine_tune
from .generator import GeneratorTask
from .loop import Budget, train
from .task import Task
from .tokenizer import TokenizerTask, TokenizerTraining

TOKENIZER_SHARE, GENERATOR_SHARE, DECODER_SHARE = 3, 7, 2  # how a budget in minutes is divided


@dataclass(frozen=True)
class Stages(ABC):
    tokenizer: Any = None
    tokenizer_training: TokenizerTraining = TokenizerTraining(sides=(48, 96))
    tokenizer_budget: Budget = Budget(minutes=3)
    generator: Any = None
    generator_training: Any = None
    generator_budget: Budget = Budget(minutes=7)
    decoder_training: TokenizerTraining | None = None  # a last stage, which sharpens the tokenizer's decoder
    decoder_budget: Budget = Budget(minutes=2)

    @abstractmethod
    def card(self, data: Dataset) -> Any: ...

    @abstractmethod
    def new_tokenizer(self) -> Any: ...

    @abstractmethod
    def new_pipeline(self, tokenizer: Any, card: Any) -> Any:
        """With an untrained generator."""

    def new_tokenizer_task(
        self, data: Dataset, seed: int = 0, device: torch.device | None = None
    ) -> TokenizerTask:
        torch.manual_seed(seed)
        return TokenizerTask(self.new_tokenizer(), data, self.tokenizer_training, device)

    def new_task(
        self,
        data: Dataset,
        tokenizer: Any,
        seed: int = 0,
        device: torch.device | None = None,
        start: ControlARPipeline | None = None,
        tuning: str = "full",
        download: bool = True,
    ) -> Any:
        """The generator's stage; the model is its `pipe`. `download` lets a ViT fetch its weights."""
        torch.manual_seed(seed)
        pipe = self.new_pipeline(tokenizer, self.card(data))
        if isinstance(pipe, FridoPipeline):
            return DenoiserTask(pipe, data, self.generator_training, device)
        if start:
            fine_tune(pipe, start, tuning)
        elif download and hasattr(pipe.generator.encoder, "load_pretrained"):
            pipe.generator.encoder.load_pretrained()
        return GeneratorTask(pipe, data, self.generator_training, device)

    def suited_to(self, data: Dataset) -> Self:
        """The same recipe, with the settings that `data` calls for."""
        return self

    def as_begun(self, settings: Mapping[str, Any]) -> "Stages":
        """The recipe as it was in the release that began a run with these `settings`."""
        return self

    def rehearse(self, data: Dataset) -> None:
        """Meet any mistake in the generator's settings now, and not after the tokenizer has trained."""
        self.new_pipeline(self.new_tokenizer(), self.card(data))

    def lasting(self, minutes: float | None, steps: int | None, new_tokenizer: bool = True) -> Self:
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

    def changed(self, settings: Sequence[str]) -> Self:
        """The same recipe with other settings: NAME=VALUE, tokenizer.NAME=VALUE or decoder.NAME=VALUE."""
        prefixes = {"generator": "", "generator_training": "", "tokenizer": "tokenizer."}
        prefixes["tokenizer_training"] = "tokenizer."
        prefixes |= {"decoder_training": "decoder."} if self.decoder_training else {}
        parts = {part: asdict(getattr(self, part)) for part in prefixes}
        homes = {prefixes[part] + name: (values, name) for part, values in parts.items() for name in values}
        for key, _, text in (setting.partition("=") for setting in settings):
            values, name = look_up(homes, key, "setting")
            try:
                values[name] = parse_like(values[name], text)
            except (ValueError, KeyError):
                old = values[name]
                example = f"{old[0]},{old[1]}" if isinstance(old, tuple) else old
                raise InputError(f"{key} takes a value like {example}, not {text!r}.") from None
        return replace(self, **{part: type(getattr(self, part))(**values) for part, values in parts.items()})


def parse_like(old: Any, text: str) -> Any:
    if isinstance(old, tuple):
        low, high = map(int, text.split(","))
        return low, high
    return {"true": True, "false": False}[text.lower()] if isinstance(old, bool) else type(old)(text)


def check_folder(out: Path) -> None:
    """A run goes into a new or empty folder, or into its own unfinished one."""
    refuse_finished(out)
    # Where run.lock goes when its process does, an early stop leaves only an empty training/.
    foreign = any(
        path.is_file() or path.name != "training" or any(path.iterdir()) for path in out.glob("[!.]*")
    )
    if out.is_file() or (foreign and not is_run(out)):
        raise InputError(f"{str(out)!r} exists and is not a training run. Use a new or empty folder.")


def run_recipe(
    recipe: Stages,
    data: Dataset,
    out: str | Path,
    tokenizer: Any = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    command: str = "",
    start: ControlARPipeline | None = None,
    tuning: str = "full",
) -> Any:
    """Train a model into `out`, or resume the run there, and return its pipeline.

    A given `tokenizer` skips the first stage. So does a model to `start` from, which is fine-tuned.
    """
    out, tokenizer = Path(out).expanduser(), copy.deepcopy(start.tokenizer if start else tokenizer)
    check_folder(out)
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    look_up(TUNINGS, tuning, "tuning")
    if tokenizer and type(tokenizer.config) is not type(recipe.tokenizer):
        raise InputError("ControlAR and Frido cannot share a tokenizer. Name a model of the recipe's method.")
    if (checkpoint := out / "training/generator/checkpoint.safetensors").exists():
        recipe = recipe.as_begun(read_checkpoint(checkpoint)[1]["settings"])
    recipe.rehearse(data)
    record: dict[str, Any] = {"seed": seed, "pictures": len(data.train), "held_out": len(data.held_out)}
    if isinstance(data, Photos):
        record |= {"reading": asdict(data.reading.shareable(data.root)), "split": split_record(data)}

    def run_stage(task: Task, budget: Budget) -> None:
        task.settings |= {"contents": contents(data)} if isinstance(data, Photos) else {}
        *_, last = train(task, budget, out / "training" / task.name, seed)
        record[task.name] = task.settings | asdict(last)

    try:
        lock = FileLock(out / "training" / "run.lock", blocking=False)
        with parallel.joined(device) as device, lock if parallel.rank() == 0 else nullcontext():
            if tokenizer is None:
                run_stage(first := recipe.new_tokenizer_task(data, seed, device), recipe.tokenizer_budget)
                tokenizer = first.tokenizer
            task = recipe.new_task(data, tokenizer, seed, device, start, tuning)
            task.settings |= {"tuning": tuning if start else "none"}
            run_stage(task, recipe.generator_budget)
            if recipe.decoder_training:
                torch.manual_seed(seed)
                run_stage(
                    TokenizerTask(tokenizer, data, recipe.decoder_training, device), recipe.decoder_budget
                )
            task.pipe.card = replace(task.pipe.card, command=command, training=record)
            if parallel.rank() == 0:
                task.pipe.save(out)
    except Timeout:
        raise InputError(f"Another process is training in {str(out)!r}. Wait for it, or stop it.") from None
    return task.pipe

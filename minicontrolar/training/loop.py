"""The one training loop. A `Task` says what to learn; the loop schedules, reports, saves and resumes."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from ..common.devices import mixed_precision
from ..common.errors import InputError, check_number
from ..common.files import write_atomically
from ..common.images import save_image
from . import parallel
from .batches import Batch, batches, spare_cores
from .checkpoints import restore_training, save_training
from .task import Task

SAVE_EVERY_SECONDS = 30.0
WARMUP_STEPS = 30
DECAY_FRACTION = 0.5


@dataclass(frozen=True)
class Budget:
    """Training ends after `steps` or `minutes`, whichever comes first."""

    steps: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise InputError("Say how long to train: give steps or minutes.")
        if self.steps is not None:
            check_number("steps", self.steps, 1, whole=True)
        if self.minutes is not None:
            check_number("minutes", self.minutes, 1e-9)

    def progress(self, step: int, seconds: float) -> float:
        return min(1.0, max(step / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf)))


@dataclass(frozen=True)
class Report:
    step: int
    seconds: float
    loss: float  # the mean training loss since the last report
    held_out_loss: float


def learning_rate_factor(step: int, progress: float) -> float:
    """Warm up, hold, then fall to zero. During the hold a run can be lengthened at no cost."""
    return min((step + 1) / WARMUP_STEPS, 1.0, (1 - progress) / DECAY_FRACTION)


def train_step(
    task: Task, batch: Batch, step: int, progress: float, compute: parallel.Loss | None = None
) -> Tensor:
    task.networks.train()
    with mixed_precision(task.device):
        loss = (compute or task.loss)(*batch)
    task.networks.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(task.networks.parameters(), 1.0)
    for optimizer in task.optimizers:
        for group in optimizer.param_groups:
            group["lr"] = optimizer.defaults["lr"] * learning_rate_factor(step, progress)
        optimizer.step()
    parallel.copy_from_first(task.edited)
    task.networks.eval()
    return loss.detach()


def refuse_diverged(task: Task, step: int) -> None:
    """Only before a report or a checkpoint, since the answer has to wait for the device."""
    if not nn.utils.get_total_norm(list(task.networks.parameters())).isfinite():
        raise InputError(f"Training diverged by step {step}. Start a new run with a lower learning rate.")


def train(
    task: Task,
    budget: Budget,
    folder: Path | None = None,
    seed: int = 0,
    reports: int = 10,
    progress_bar: bool = True,
    workers: int | None = None,
) -> Iterator[Report]:
    """Train `task`, yielding about `reports` reports so that the caller owns the plots.

    With a `folder`, write checkpoints, sample sheets and `log.json` there, and resume from what it holds:
    its earlier reports come first, and a run that has finished is only loaded. By default, spare cores
    become `workers` that load the batches.
    """
    settings = task.settings | {"seed": seed}
    state: dict[str, Any] = {"step": 0, "seconds": 0.0, "finished": False, "log": [], "settings": settings}
    checkpoint = folder / "checkpoint.safetensors" if folder else None
    if checkpoint and checkpoint.exists():
        state = restore_training(checkpoint, task.networks, task.optimizers, settings)
    parallel.check_same_step(state["step"], task.device)
    if parallel.rank() > 0:
        folder, checkpoint, progress_bar = None, None, False
    task.networks.eval()
    yield from (Report(**report) for report in state["log"])
    if state["finished"]:
        return
    # A run resumed with a budget that it has already spent takes one last step, and so finishes.
    progress = min(budget.progress(state["step"], state["seconds"]), 1 - 1e-9)
    started, saved, losses = time.monotonic() - state["seconds"], time.monotonic(), []
    compute = parallel.averaged(task.networks, task.loss)
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    feed = batches(task, seed, state["step"], spare_cores(task) if workers is None else workers)
    bar = tqdm(desc=task.name, total=1, initial=progress, bar_format=layout, disable=not progress_bar)

    with bar, closing(feed):
        while progress < 1:
            losses.append(train_step(task, next(feed), state["step"], progress, compute))
            seconds = parallel.value_of_first(time.monotonic() - started, task.device)
            state.update(step=state["step"] + 1, seconds=seconds)
            before, progress = progress, budget.progress(state["step"], state["seconds"])
            state["finished"] = progress >= 1
            bar.update(progress - bar.n)

            report = None
            if int(progress * reports) > int(before * reports):
                refuse_diverged(task, state["step"])
                loss, losses = torch.stack(losses).mean().item(), []
                report = Report(state["step"], state["seconds"], loss, task.held_out_loss())
                state["log"].append(asdict(report))
                bar.set_postfix_str(f"step {report.step}, held-out loss {report.held_out_loss:.3f}")
                if folder:
                    save_image(task.samples(), folder / f"samples-{report.step:06d}.png")
                    write_atomically(folder / "log.json", json.dumps(state["log"], indent=1).encode())
            if checkpoint and (report or time.monotonic() - saved > SAVE_EVERY_SECONDS):
                refuse_diverged(task, state["step"])
                save_training(checkpoint, task.networks, task.optimizers, state)
                saved = time.monotonic()
            if report:
                yield report

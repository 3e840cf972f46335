"""Training an experiment's runs, each at a learning rate that a search has found for it."""

import math
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ..card import new_generator
from ..datasets import Dataset, Scenes
from ..errors import InputError
from ..fine_tuning import TUNINGS, inherit, merge
from ..loading import load
from ..pipeline import Pipeline
from ..recipes import RECIPES, Recipe
from ..tasks.generator import GeneratorTask
from ..training import Budget, train
from .costs import step_cost
from .design import Run, Scale
from .store import Store

RATES = (4e-4, 1e-3, 2.5e-3, 6e-3, 1.5e-2, 4e-2, 0.1)
FIRST_TRY = RATES.index(1.5e-2)
PROBE_SHARE, PROBE_SEED = 1 / 4, 100  # the search starts with shorter runs and a seed of its own
CLEARLY = 0.02  # nats a token: about twice the spread between seeds
REPORTS = 6

scenes = cache(Scenes)  # so that all runs share the rendering


@dataclass(frozen=True)
class Lab:
    """Where runs are trained. Each method does its work once, and afterwards reads it from the store."""

    scale: Scale
    store: Store
    device: torch.device
    photos: Dataset | None = None

    def data(self, run: Run | str) -> Dataset:
        return (
            self.photos if self.photos and isinstance(run, Run) and run.photos else scenes(self.scale.scenes)
        )

    def recipe(self, run: Run) -> Recipe:
        s = self.scale
        usual = [f"width={s.width}", "depth=6", f"heads={s.width // 32}", f"sides={s.side},{s.side}"]
        usual += [f"batch_tokens={s.batch * (s.side // 4) ** 2}", "drop_control=0.1", f"pool={s.pool}"]
        return RECIPES["scenes-tiny"].changed([*usual, *run.settings])

    def identity(self, run: Run) -> tuple[object, ...]:
        start = run.start and self.place(run.start, 0, self.rate(run.start)).name
        return self.recipe(run), self.data(run).fingerprint, run.photos, start, run.tuning, self.device.type

    def task(self, run: Run, seed: int, rate: float) -> GeneratorTask:
        recipe, data = self.recipe(run).changed([f"lr={rate}"]), self.data(run)
        tokenizer = load("flowers" if run.photos else "scenes-tiny", "cpu").tokenizer
        torch.manual_seed(seed)
        # The smoke budget only tries the wiring, so it downloads nothing.
        model = new_generator(recipe.generator, tokenizer, recipe.card(data), self.scale.name != "smoke")
        if run.start:
            inherit(model, load(self.place(run.start, 0, self.rate(run.start)) / "model", "cpu").generator)
        TUNINGS[run.tuning](model)
        return GeneratorTask(model, tokenizer, data, recipe.generator_training, self.device)

    def cost(self, run: Run, seed: int) -> dict[str, float]:
        place, repeats = self.store.place("cost", self.identity(run), seed), min(60, self.scale.steps)
        return self.store.once(place, lambda: step_cost(self.task(run, seed, RATES[0]), seed, repeats))

    def steps(self, run: Run) -> int:
        share = run.length
        if run.as_long_as:
            share *= self.cost(run.as_long_as, 0)["step_ms"] / self.cost(run, 0)["step_ms"]
        return max(1, round(share * self.scale.steps))

    def probe(self, run: Run, rate: float) -> float:
        """The training loss at the end of a short run. The held-out pictures have no say in the rate."""
        budget = Budget(math.ceil(PROBE_SHARE * self.steps(run)))

        def work() -> float:
            task = self.task(run, PROBE_SEED, rate)
            task.held_out = task.held_out[:1]
            try:
                return list(train(task, budget, None, PROBE_SEED, reports=4, progress_bar=False))[-1].loss
            except InputError:  # it diverged
                return math.inf

        return self.store.once(self.store.place("probe", self.identity(run), budget, rate), work)

    def fit(self, run: Run, rate: float) -> float:
        """The first seed's loss on some training pictures, after a whole run."""
        place, data = self.place(run, 0, rate), self.data(run)

        def work() -> float:
            self.train(run, 0, rate)
            task = self.recipe(run).new_task(load(place / "model", self.device), data, self.device)
            task.held_out = data.examples(data.train[: self.scale.scored], task.held_out[0].image.size)
            return task.held_out_loss()

        return self.store.once(self.store.place("fit", place.name), work)

    def first_guess(self, run: Run) -> int:
        """Walk along RATES with short runs, until both neighbours of the best are worse."""
        best, losses = FIRST_TRY, dict[int, float]()
        while untried := [i for i in (best, best - 1, best + 1) if 0 <= i < len(RATES) and i not in losses]:
            losses[untried[0]] = self.probe(run, RATES[untried[0]])
            best = min(losses, key=losses.__getitem__)
        return best

    def rate(self, run: Run) -> float:
        """Short runs favour high rates, which cripple prefilling. So whole runs try lower ones."""
        if self.scale.name == "smoke":
            return RATES[FIRST_TRY]
        best = self.first_guess(run)
        while best > 0 and self.fit(run, RATES[best - 1]) < self.fit(run, RATES[best]) - CLEARLY:
            best -= 1
        return RATES[best]

    def place(self, run: Run, seed: int, rate: float) -> Path:
        """Its `model` is a folder that `mc.load` opens."""
        return self.store.place("run", self.identity(run), self.steps(run), seed, rate)

    def train(self, run: Run, seed: int, rate: float | None = None) -> dict[str, Any]:
        """The run's reports and its numbers of weights. Each report leaves a model `step-N` behind."""
        if run.start:
            self.train(run.start, 0)
        rate, steps = rate or self.rate(run), self.steps(run)
        place = self.place(run, seed, rate)

        def work() -> dict[str, Any]:
            task, card, losses = self.task(run, seed, rate), self.recipe(run).card(self.data(run)), []
            plain = new_generator(task.generator.config, task.tokenizer, card)
            weights = sum(weight.numel() for weight in plain.parameters())
            for report in train(task, Budget(steps), place / "training", seed, REPORTS, progress_bar=False):
                losses.append([report.step, report.held_out_loss])
                folder = place / ("model" if report.step == steps else f"step-{report.step}")
                # A resumed run repeats its earlier reports, whose models are already there.
                if not (folder / "config.json").exists() and (report.step == steps or not run.brief):
                    Pipeline(task.tokenizer, merge(task.generator, plain), card).save(folder)
            trained = sum(weight.numel() for weight in task.generator.parameters() if weight.requires_grad)
            return {"losses": losses, "weights": weights, "trained_weights": trained}

        done = self.store.once(place, work)
        shutil.rmtree(place / "training", ignore_errors=True)  # the optimiser's state is large
        return done | {"rate": rate, "steps": steps}

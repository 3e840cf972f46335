"""Training an experiment's runs, each at a learning rate that a search has found for it."""

import math
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ..common.errors import InputError
from ..datasets import Dataset, Scenes
from ..datasets.boxes import BoxedScenes
from ..pipeline import load
from ..pipeline.folders import fingerprint
from ..recipes import RECIPES, FridoRecipe
from ..training import Budget, train
from ..training.generator import GeneratorTask
from ..training.runs import Stages
from .costs import step_cost
from .design import Run, Scale
from .fingerprints import own_definitions
from .store import Store

RATES = (4e-4, 1e-3, 2.5e-3, 6e-3, 1.5e-2, 4e-2, 0.1)
FIRST_TRY = RATES.index(1.5e-2)
PROBE_SHARE, PROBE_SEED = 1 / 4, 100  # the search starts with shorter runs and a seed of its own
CLEARLY = 0.02  # nats a token: about twice the spread between seeds
REPORTS = 6
LORA_WEIGHTS = ("weight.0.a", "weight.0.b")
TOKENIZER_LENGTH = 2  # in the scale's steps
FRIDO = [
    "tokenizer.codes=256",
    "tokenizer.decoder_width=48",
    "kind=layout",
    "oblong=0",
    "finer=0.5",
    "lr=0.005",
]
CONTROLAR_ON_LAYOUTS = ["kind=seg", "order=wavefront", "lr=0.015", "tokenizer.codes=1024"]
CONTROLAR_ON_LAYOUTS += ["tokenizer.encoder_kernel=3", "tokenizer.encoder_width=48"]


@cache  # so that all runs share the rendering
def scenes(name: str, count: int) -> Scenes:
    return BoxedScenes(count) if name == "layouts" else Scenes(count)


@dataclass(frozen=True)
class Lab:
    """Where runs are trained. Each method does its work once, and afterwards reads it from the store."""

    scale: Scale
    store: Store
    device: torch.device
    photos: Dataset | None = None

    def data(self, run: Run | str) -> Dataset:
        name = run.data if isinstance(run, Run) else "scenes"
        return self.photos if self.photos and name == "photos" else scenes(name, self.scale.scenes)

    def recipe(self, run: Run) -> Stages:
        s, sides = self.scale, f"sides={self.scale.side},{self.scale.side}"
        if run.method == "controlar":
            base = RECIPES["scenes-tiny"]
            usual = [f"width={s.width}", "depth=6", f"heads={s.width // 32}", sides, f"pool={s.pool}"]
            usual += [f"batch_tokens={s.batch * (s.side // 4) ** 2}", "drop_control=0.1"]
            usual += CONTROLAR_ON_LAYOUTS if run.own_tokenizer else []
        else:
            base = FridoRecipe()
            usual = [*FRIDO, f"width={max(32, s.width // 2)}", f"side={s.side}", f"batch={2 * s.batch}"]
            usual += ["kind=labels"] if run.data == "photos" else []
        if run.own_tokenizer:
            usual += [f"pool={s.scenes}", f"tokenizer.pool={s.scenes}", f"tokenizer.batch={s.batch}"]
            usual += [f"tokenizer.{sides}"]
        return base.changed([*usual, *run.settings])

    def identity(self, run: Run) -> tuple[object, ...]:
        """All that its training depends on, but for the package's code, which the store adds."""
        recipe, start = self.recipe(run), run.start and self.place(run.start, 0, self.rate(run.start)).name
        tokenizer = self.scale.steps if run.own_tokenizer else fingerprint(self.tokenizer(run, 0))
        data = self.data(run).fingerprint, run.method
        return recipe, own_definitions(recipe), tokenizer, data, start, run.tuning, self.device.type

    def tokenizer(self, run: Run, seed: int) -> Any:
        if not run.own_tokenizer:
            return load("flowers" if run.data == "photos" else "scenes-tiny", "cpu").tokenizer
        task = self.recipe(run).new_tokenizer_task(self.data(run), seed, self.device)
        budget = Budget(self.steps(run) if run.method == "tokenizer" else TOKENIZER_LENGTH * self.scale.steps)
        place = self.store.place("tokenizer", task.settings, budget, seed, self.device.type)

        def work() -> float:
            *_, last = train(task, budget, place / "training", seed, reports=1, progress_bar=False)
            return last.held_out_loss

        self.store.once(place, work)
        work()  # if the training was done before, this loads its weights
        return task.tokenizer

    def task(self, run: Run, seed: int, rate: float) -> Any:
        recipe, tokenizer = self.recipe(run).changed([f"lr={rate}"]), self.tokenizer(run, seed)
        start = load(self.place(run.start, 0, self.rate(run.start)) / "model", "cpu") if run.start else None
        download = self.scale.name != "smoke"  # which only tries the wiring
        return recipe.new_task(self.data(run), tokenizer, seed, self.device, start, run.tuning, download)

    def cost(self, run: Run, seed: int) -> dict[str, float]:
        place, repeats = self.store.place("cost", self.identity(run), seed), min(60, self.scale.steps)
        return self.store.once(place, lambda: step_cost(self.task(run, seed, RATES[0]), seed, repeats))

    def steps(self, run: Run) -> int:
        share = run.length * (TOKENIZER_LENGTH if run.method == "tokenizer" else 1)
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
            config = self.recipe(run).generator_training
            task = GeneratorTask(load(place / "model", self.device), data, config, self.device)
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
        if run.data == "layouts" or run.method == "tokenizer":
            return self.recipe(run).generator_training.lr
        if self.scale.name == "smoke":
            return RATES[FIRST_TRY]
        best = self.first_guess(run)
        while (
            run.method == "controlar"
            and best > 0
            and self.fit(run, RATES[best - 1]) < self.fit(run, RATES[best]) - CLEARLY
        ):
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
            task, losses = self.task(run, seed, rate), []
            task.pipe.card = replace(task.pipe.card, training={task.name: task.settings})
            if run.method == "tokenizer":
                shutil.rmtree(place / "model", ignore_errors=True)  # a killed attempt may have left one
                task.pipe.save(place / "model")
                return {"losses": []}
            for report in train(task, Budget(steps), place / "training", seed, REPORTS, progress_bar=False):
                losses.append([report.step, report.held_out_loss])
                folder = place / ("model" if report.step == steps else f"step-{report.step}")
                # A resumed run repeats its earlier reports, whose models are already there.
                if not (folder / "config.json").exists() and (report.step == steps or not run.brief):
                    task.pipe.save(folder)
            weights = dict(task.networks.named_parameters())
            return {
                "losses": losses,
                "weights": sum(x.numel() for name, x in weights.items() if not name.endswith(LORA_WEIGHTS)),
                "trained_weights": sum(x.numel() for x in weights.values() if x.requires_grad),
            }

        done = self.store.once(place, work)
        shutil.rmtree(place / "training", ignore_errors=True)  # the optimiser's state is large
        return done | {"rate": rate, "steps": steps}

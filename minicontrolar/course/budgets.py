"""How much a lesson trains: `smoke` for tests, `laptop` for a few minutes, `gpu` for large pictures."""

import os
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from ..common.errors import look_up
from ..datasets import Scenes
from ..model import GeneratorConfig
from ..pipeline import ControlARPipeline
from ..pipeline.loading import load
from ..recipes import RECIPES, FridoRecipe, Recipe
from ..training import Budget
from ..training.denoiser import DenoiserTask
from ..training.generator import GeneratorTask
from ..training.tokenizer import TokenizerTask
from ..vq import TokenizerConfig

TINY = RECIPES["scenes-tiny"]


@dataclass(frozen=True)
class LessonBudget:
    name: str
    side: int  # of the pictures, in pixels
    scenes: int  # in the training set
    steps: int  # of the longest live run
    tokenizer: TokenizerConfig = TINY.tokenizer
    generator: GeneratorConfig = TINY.generator
    batch: int = 12
    scored: int = 16  # held-out scenes behind each score
    pool: int = 0  # pictures kept on the device

    @property
    def online(self) -> bool:
        """Whether pretrained weights are fetched. Tests do without."""
        return self.name != "smoke"

    @cached_property  # so that a lesson's runs share the rendering
    def data(self) -> Scenes:
        return Scenes(self.scenes)

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def brief(self) -> Budget:
        return Budget(steps=self.steps // 4)

    @property
    def short(self) -> Budget:
        return Budget(steps=self.steps // 2)

    @property
    def long(self) -> Budget:
        return Budget(steps=self.steps)

    def new_tokenizer_task(self, seed: int = 0) -> TokenizerTask:
        """Lesson 01's run."""
        return self.recipe.new_tokenizer_task(self.data, seed)

    def new_task(
        self, *settings: str, start: ControlARPipeline | None = None, tuning: str = "full", seed: int = 0
    ) -> GeneratorTask:
        """Lesson 03's run with other `settings`, such as "backbone=mamba", or a fine-tuning of `start`."""
        recipe = replace(self.recipe, generator=start.generator.config) if start else self.recipe
        data, tokenizer = self.data, load("scenes-tiny").tokenizer
        several_sizes = any(setting.startswith("sides=") for setting in settings)  # a pool is for one size
        recipe = recipe.changed([*settings, *["pool=0"] * several_sizes])
        return recipe.new_task(data, tokenizer, seed, None, start, tuning, self.online)

    def new_pyramid_task(self, *settings: str, seed: int = 0) -> TokenizerTask:
        """Lesson 12's run with other `settings`, such as "tokenizer.scales=3"."""
        recipe = FridoRecipe(tokenizer_training=self.recipe.tokenizer_training)
        usual = ["tokenizer.codes=256", "tokenizer.decoder_width=48"]
        return recipe.changed([*usual, *settings]).new_tokenizer_task(self.data, seed)

    def new_frido_task(self, *settings: str, seed: int = 0) -> DenoiserTask:
        """Lesson 13's run, with the bundled tokenizer and other `settings`, such as "sharing=shared"."""
        usual = ["kind=layout", f"width={32 * (self.generator.width // 64)}", f"side={self.side}", "oblong=0"]
        usual += [f"batch={2 * self.batch}", "finer=0.25", "lr=0.005", f"pool={self.scenes}"]
        recipe = FridoRecipe().changed([*usual, *settings])
        return recipe.new_task(self.data, load("frido").tokenizer, seed)

    @property
    def recipe(self) -> Recipe:
        both = [f"sides={self.side},{self.side}", f"pool={self.pool}"]
        settings = [*both, *(f"tokenizer.{setting}" for setting in both), f"tokenizer.batch={self.batch}"]
        settings += [f"batch_tokens={self.batch * (self.side // 4) ** 2}", "drop_control=0.1"]
        return replace(TINY, tokenizer=self.tokenizer, generator=self.generator).changed(settings)


BUDGETS = {
    "smoke": LessonBudget("smoke", side=32, scenes=32, steps=8, batch=4, scored=2),
    "laptop": LessonBudget("laptop", side=48, scenes=1500, steps=800),
    "gpu": LessonBudget(
        "gpu", 96, 1000, 1200, TokenizerConfig(), GeneratorConfig(order="raster"), batch=16, pool=1000
    ),
}


def choose_budget(name: str | None = None) -> LessonBudget:
    """By `name`, else by the variable MINICONTROLAR_BUDGET, else by the hardware."""
    name = (
        name or os.environ.get("MINICONTROLAR_BUDGET") or ("gpu" if torch.cuda.is_available() else "laptop")
    )
    return look_up(BUDGETS, name, "budget")

"""How much a lesson trains: `smoke` for tests, `laptop` for a few minutes, `gpu` for large pictures."""

import copy
import os
from dataclasses import dataclass, replace

import torch

from ..card import new_generator
from ..datasets import Scenes
from ..errors import look_up
from ..fine_tuning import TUNINGS
from ..frido.recipes import FridoRecipe
from ..frido.task import DenoiserTask
from ..loading import load
from ..model import Generator, GeneratorConfig
from ..pipeline import Pipeline
from ..recipes import RECIPES
from ..tasks.generator import GeneratorTask, GeneratorTraining
from ..tasks.tokenizer import TokenizerTask, TokenizerTraining
from ..training import Budget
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

    def tokenizer_training(self) -> TokenizerTraining:
        return replace(TINY.tokenizer_training, sides=self.size, batch=self.batch, pool=self.pool)

    def generator_training(self, drop_control: float) -> GeneratorTraining:
        tokens = self.batch * (self.side // self.tokenizer.stride) ** 2
        return replace(
            TINY.generator_training,
            sides=self.size,
            batch_tokens=tokens,
            drop_control=drop_control,
            pool=self.pool,
        )

    def new_task(
        self, *settings: str, start: Generator | None = None, tuning: str = "full", seed: int = 0
    ) -> GeneratorTask:
        """Lesson 03's run with other `settings`, such as "backbone=mamba", or a fine-tuning of `start`."""
        usual = replace(TINY, generator=self.generator, generator_training=self.generator_training(0.1))
        recipe, data, tokenizer = usual.changed(settings), Scenes(self.scenes), load("scenes-tiny").tokenizer
        torch.manual_seed(seed)
        card = recipe.card(data)
        model = copy.deepcopy(start) or new_generator(recipe.generator, tokenizer, card, self.online)
        look_up(TUNINGS, tuning, "tuning")(model)
        return GeneratorTask(model, tokenizer, data, recipe.generator_training)

    def new_pyramid_task(self, *settings: str, seed: int = 0) -> TokenizerTask:
        """Lesson 12's run with other `settings`, such as "tokenizer.scales=3"."""
        recipe = FridoRecipe().changed(["tokenizer.codes=256", "tokenizer.decoder_width=48", *settings])
        torch.manual_seed(seed)
        return TokenizerTask(recipe.new_tokenizer(), Scenes(self.scenes), self.tokenizer_training())

    def new_frido_task(self, *settings: str, seed: int = 0) -> DenoiserTask:
        """Lesson 13's run, with the bundled tokenizer and other `settings`, such as "sharing=shared"."""
        usual = ["kind=layout", f"width={32 * (self.generator.width // 64)}", f"side={self.side}", "oblong=0"]
        usual += [f"batch={2 * self.batch}", "finer=0.25", "lr=0.005", f"pool={self.scenes}"]
        recipe, data, tokenizer = (
            FridoRecipe().changed([*usual, *settings]),
            Scenes(self.scenes),
            load("frido").tokenizer,
        )
        torch.manual_seed(seed)
        return recipe.new_task(recipe.new_pipeline(tokenizer, recipe.card(data)), data)


def as_pipeline(task: GeneratorTask) -> Pipeline:
    """A live run's model, with the sampling defaults of scenes-tiny."""
    recipe = replace(TINY, generator=task.generator.config, generator_training=task.how)
    return Pipeline(task.tokenizer, task.generator, recipe.card(task.data))


BUDGETS = {
    "smoke": LessonBudget("smoke", side=32, scenes=32, steps=8, batch=4, scored=2),
    "laptop": LessonBudget("laptop", side=48, scenes=1500, steps=800),
    "gpu": LessonBudget(
        "gpu", 128, 2000, 2000, TokenizerConfig(), GeneratorConfig(order="raster"), batch=16, pool=2000
    ),
}


def choose_budget(name: str | None = None) -> LessonBudget:
    """By `name`, else by the variable MINICONTROLAR_BUDGET, else by the hardware."""
    name = (
        name or os.environ.get("MINICONTROLAR_BUDGET") or ("gpu" if torch.cuda.is_available() else "laptop")
    )
    return look_up(BUDGETS, name, "budget")

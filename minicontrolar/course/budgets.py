"""How much a lesson trains: `smoke` for tests, `laptop` for a few minutes, `gpu` for large pictures."""

import os
from dataclasses import dataclass, replace

import torch

from ..errors import look_up
from ..model import GeneratorConfig
from ..recipes import RECIPES
from ..tasks.generator import GeneratorTraining
from ..tasks.tokenizer import TokenizerTraining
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

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def short(self) -> Budget:
        return Budget(steps=self.steps // 2)

    @property
    def long(self) -> Budget:
        return Budget(steps=self.steps)

    def tokenizer_training(self) -> TokenizerTraining:
        return replace(TINY.tokenizer_training, sides=self.size, batch=self.batch)

    def generator_training(self, drop_control: float) -> GeneratorTraining:
        tokens = self.batch * (self.side // self.tokenizer.stride) ** 2
        return replace(
            TINY.generator_training, sides=self.size, batch_tokens=tokens, drop_control=drop_control
        )


BUDGETS = {
    "smoke": LessonBudget("smoke", side=32, scenes=32, steps=8, batch=4),
    "laptop": LessonBudget("laptop", side=48, scenes=1500, steps=800),
    "gpu": LessonBudget("gpu", 128, 2000, 2000, TokenizerConfig(), GeneratorConfig(order="raster"), batch=16),
}


def choose_budget(name: str | None = None) -> LessonBudget:
    """By `name`, else by the variable MINICONTROLAR_BUDGET, else by the hardware."""
    name = (
        name or os.environ.get("MINICONTROLAR_BUDGET") or ("gpu" if torch.cuda.is_available() else "laptop")
    )
    return look_up(BUDGETS, name, "budget")

"""Frido's recipes: the settings that take a data set to a finished model."""

from dataclasses import dataclass

import torch

from ..datasets import Dataset, Scenes
from ..errors import InputError
from ..prompts import split_words
from ..stages import Stages
from ..tasks.tokenizer import TokenizerTraining
from ..training import Budget
from .conditions import KINDS
from .diffusion import Denoising
from .msvq import PyramidConfig, PyramidTokenizer
from .pipeline import FridoCard, FridoPipeline
from .task import DenoiserTask, DenoiserTraining
from .unet import DenoiserConfig


@dataclass(frozen=True)
class FridoRecipe(Stages):
    tokenizer: PyramidConfig = PyramidConfig()
    tokenizer_training: TokenizerTraining = TokenizerTraining(sides=(64, 64), batch=8, lr=3e-3, pool=4000)
    generator: DenoiserConfig = DenoiserConfig()
    generator_training: DenoiserTraining = DenoiserTraining()
    defaults: Denoising = Denoising()

    def card(self, data: Dataset, command: str = "") -> FridoCard:
        (words, longest), (objects, relations), how = (
            data.vocabulary(),
            data.things(),
            self.generator_training,
        )
        words = list(dict.fromkeys([*words, *(word for name in objects for word in split_words(name))]))
        boxed = any(example.layout() for example in data.examples(data.train[:50], (how.side, how.side)))
        has = {"text": True, "labels": boxed or not data.captioned, "graph": bool(relations), "layout": boxed}
        kinds = [kind for kind in KINDS if kind in how.kinds and has[kind]]
        if not kinds:
            raise InputError(f"The data has none of these conditions: {how.kind}. Leave out --kind.")
        most = 3 if isinstance(data, Scenes) else 8 if boxed else 1
        return FridoCard(kinds, how.side, words, objects, relations, longest, most, self.defaults, command)

    def new_tokenizer(self) -> PyramidTokenizer:
        return PyramidTokenizer(self.tokenizer)

    def new_pipeline(
        self, tokenizer: PyramidTokenizer, card: FridoCard, pretrained: bool = False
    ) -> FridoPipeline:
        return FridoPipeline(tokenizer, self.generator, card)

    def new_task(
        self, pipe: FridoPipeline, data: Dataset, device: torch.device | None = None
    ) -> DenoiserTask:
        return DenoiserTask(pipe, data, self.generator_training, device)


FRIDO = FridoRecipe(
    tokenizer_budget=Budget(steps=6000),
    generator=DenoiserConfig(depth=3),
    generator_training=DenoiserTraining(oblong=0.12, batch=40, finer=0.15, lr=3e-3, naming=0.15, pool=24_000),
    generator_budget=Budget(steps=18000),
    defaults=Denoising(guidance=2.5),
)

"""Stored curves to draw live runs against. `python -m minicontrolar.course.references` remakes them."""

import json
from pathlib import Path

import torch

from ..datasets import Scenes
from ..files import write_atomically
from ..model import Generator
from ..pipeline import load
from ..tasks.generator import GeneratorTask
from ..tasks.tokenizer import TokenizerTask
from ..training import Task, train
from ..vq import Tokenizer
from .budgets import BUDGETS

CURVES = Path(__file__).with_suffix(".json")
SEED = 1  # the lessons use 0, so the gap between the two curves shows the spread between seeds


def reference_curve(name: str) -> list[list[float]]:
    """Pairs of step and held-out loss, at the laptop budget."""
    return json.loads(CURVES.read_bytes())[name]


def remake() -> None:
    budget, tokenizer = BUDGETS["laptop"], load("scenes-tiny").tokenizer
    data, curves = Scenes(budget.scenes), {}
    for name, drop_control in (("tokenizer", None), ("no control", 1.0), ("conditional decoding", 0.1)):
        torch.manual_seed(SEED)
        if drop_control is None:
            task: Task = TokenizerTask(Tokenizer(budget.tokenizer), data, budget.tokenizer_training())
        else:
            model = Generator(
                budget.generator, tokenizer.quantizer.codebook, tokenizer.config.stride, len(data.classes)
            )
            task = GeneratorTask(model, tokenizer, data, budget.generator_training(drop_control))
        reports = train(task, budget.long if name == "conditional decoding" else budget.short, seed=SEED)
        curves[name] = [[report.step, round(report.held_out_loss, 4)] for report in reports]
    write_atomically(CURVES, json.dumps(curves).encode() + b"\n")


if __name__ == "__main__":
    remake()

"""Training, sampling and scoring on the device of simulated.py. It prints the waits of each as JSON."""

import json

import simulated
from helpers import TINY, TINY_FRIDO

import minicontrolar as mc
from minicontrolar.datasets import Scenes
from minicontrolar.metrics.evaluation import evaluate
from minicontrolar.training import train_step
from minicontrolar.training.batches import batches


def waits_of(work):
    simulated.waits.clear()
    work()
    return len(simulated.waits)


def waits_in_a_step(task):
    assert task.device == simulated.DEVICE
    feed = batches(task, seed=0)
    train_step(task, next(feed), 0, 0)
    return waits_of(lambda: train_step(task, next(feed), 1, 0))


data, counts = Scenes(8), {}
data.held_out = data.held_out[:2]
aids = ["kind=canny,depth,colour", "pairs=0.5", "blind=0.5", "foresight=0.1", "text=words", "canvas=true"]
for name, recipe in {"plain": TINY, "aids": TINY.changed(aids), "frido": TINY_FRIDO}.items():
    counts[f"{name} tokenizer step"] = waits_in_a_step(recipe.new_tokenizer_task(data))
    task = recipe.new_task(data, recipe.new_tokenizer())
    counts[f"{name} step"] = waits_in_a_step(task)
    assert evaluate(task.pipe, data, (16, 16), realism=False)["pictures"] == 2
for name in ("flowers", "scenes-tiny", "scenes-mamba"):
    pipe = mc.load(name)
    counts[name] = [
        waits_of(lambda p=pipe, n=side: p.generate(p.classes[0], size=(n, n))) for side in (8, 20)
    ]
counts["frido"] = [
    waits_of(lambda n=steps: mc.load("frido").generate("a red cube", steps=n)) for steps in (1, 3)
]
print(json.dumps(counts))

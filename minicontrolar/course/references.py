"""Stored curves to draw live runs against. `python -m minicontrolar.course.references` remakes them."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from ..common.files import write_atomically
from ..pipeline.loading import load
from ..training import Task, train
from .budgets import BUDGETS

CURVES = Path(__file__).with_suffix(".json")
SEED = 1  # the lessons use 0, so the gap between the two curves shows the spread between seeds
RAMP = ["kind=ramp", "encoder=waves", "fixed_grid=16", "sides=32,64", "side_step=2"]
RUNS = {  # how each differs from lesson 03's
    "no control": ["drop_control=1"],
    "conditional decoding": [],
    "depth and masks": ["kind=depth,seg", "pairs=0.2", "drop_control=0.5"],
    "multi-resolution": ["sides=32,96", "max_tokens=324", "side_step=2", "lr=0.002"],
    "ramp": RAMP,
    "no ramp": [*RAMP, "drop_control=1"],
    "mamba": ["backbone=mamba", "depth=6", "heads=4"],
    "wavefront": ["order=wavefront"],
}
FRIDO_RUNS = {"Frido": [], "Frido, corner tokens": ["boxes=corners"]}
LONG_RUNS = ("conditional decoding", "wavefront", "ramp", "no ramp", "two scales", *FRIDO_RUNS)


def reference_curve(name: str) -> list[list[float]]:
    """Pairs of step and held-out loss, at the laptop budget. A run on the user's own data has none."""
    return json.loads(CURVES.read_bytes()).get(name, [])


def remake(names: Sequence[str]) -> None:
    budget, curves = BUDGETS["laptop"], json.loads(CURVES.read_bytes())
    for name in names:
        if name == "tokenizer":
            task: Task = budget.new_tokenizer_task(SEED)
        elif name == "two scales":
            task = budget.new_pyramid_task(seed=SEED)
        elif name in FRIDO_RUNS:
            task = budget.new_frido_task(*FRIDO_RUNS[name], seed=SEED)
        else:
            start = load("scenes-tiny") if name == "multi-resolution" else None
            task = budget.new_task(*RUNS[name], start=start, seed=SEED)
        reports = train(task, budget.long if name in LONG_RUNS else budget.short, seed=SEED)
        curves[name] = [[report.step, round(report.held_out_loss, 4)] for report in reports]
        write_atomically(CURVES, json.dumps(curves).encode() + b"\n")


if __name__ == "__main__":
    remake(sys.argv[1:] or ["tokenizer", *RUNS, "two scales", *FRIDO_RUNS])

"""`minicontrolar.compare`: race your own arms against a baseline, as the papers' claims are tested."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from matplotlib.figure import Figure
from PIL import Image

from ..common.devices import pick_device
from ..common.errors import InputError, check_number, look_up
from ..datasets import open_dataset
from . import report
from .design import SCALES, Arm, Claim, Experiment, Run
from .plots import plot_curves
from .runner import run_experiment
from .runs import Lab
from .store import Store
from .verdicts import CONTRADICTED, METRICS, REPRODUCED, lead, verdict


@dataclass(frozen=True)
class Comparison:
    arms: dict[str, dict[str, list[float]]]  # by arm and by score, one value for each seed
    table: str  # in Markdown
    figure: Figure
    pictures: Image.Image

    def __str__(self) -> str:
        return self.table

    _repr_markdown_ = __str__


def compare(
    arms: Mapping[str, str | Sequence[str]],
    data: str | os.PathLike[str] = "scenes",
    budget: str = "laptop",
    steps: int | None = None,
    seeds: int | None = None,
    runs: str | os.PathLike[str] = "runs/experiments",
    device: str | torch.device | None = None,
) -> Comparison:
    """Train and score each arm, given by its settings as for `train --set`. The first is the baseline."""
    if not isinstance(arms, Mapping) or len(arms) < 2:
        raise InputError("Give two arms or more, such as {'baseline': [], 'mine': ['fusion=prefilling']}.")
    scale = look_up(SCALES, budget, "budget")
    scale = replace(
        scale, steps=scale.steps if steps is None else steps, seeds=scale.seeds if seeds is None else seeds
    )
    check_number("steps", scale.steps, 1, whole=True)
    check_number("seeds", scale.seeds, 2, 100, whole=True)
    photos = None if data == "scenes" else open_dataset(data)
    lab = Lab(scale, Store(Path(runs).expanduser()), pick_device(device), photos)
    usual = Run(data="photos" if photos else "scenes")
    own = {name: usual.but(*([x] if isinstance(x, str) else x)) for name, x in arms.items()}
    experiment = Experiment("", "", {name: Arm(run) for name, run in own.items()}, [], race=True)
    result, pictures = run_experiment(lab, "compare", experiment)

    (baseline, *others), scores = arms, {name: dict(x) for name, x in result["arms"].items()}
    columns = [
        x for x in ("f1", "ssim", "rmse", "miou", "distance", "loss") if any(x in s for s in scores.values())
    ]
    one_kind = len({settings["kind"] for settings in result["settings"].values()}) == 1
    shared = columns if one_kind else ["f1", "distance", "loss"]  # two kinds' own scores do not compare
    rows = []
    for claim in (Claim("", "", metric, name, baseline) for name in others for metric in shared):
        word = {REPRODUCED: "better", CONTRADICTED: "worse"}.get(found := verdict(claim, scores), found)
        metric = METRICS[claim.metric]
        rows.append([claim.winner, metric.title, report.with_margin(*lead(claim, scores), metric, "+"), word])
    leads = report.table(["Arm", "Score", f"Lead over {baseline}", "Verdict"], rows)
    text = "\n\n".join([report.arms_table(result, [*columns, "step_ms"]), leads, report.method(result)])
    return Comparison(scores, text, plot_curves(result, ["loss", "f1", "distance"]), pictures)

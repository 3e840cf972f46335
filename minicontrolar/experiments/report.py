"""Results as Markdown, for the docs, the lessons and the terminal."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from ..common.errors import InputError
from .catalogue import EXPERIMENTS
from .design import Experiment, Scale
from .verdicts import METRICS, Metric, interval, lead, sides, verdict

Result = dict[str, Any]
RESULTS = Path("data", "results")
BOUNDS = {"tokenizer": "*the tokenizer's copies*", "real": "*true pictures*"}


def find_results() -> Path:
    """The nearest data/results, here or above, since a notebook runs in its own folder."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / RESULTS).is_dir():
            return folder / RESULTS
    raise InputError(f"There is no {RESULTS} here or above. Run this inside a clone of minicontrolar.")


def read_result(name: str) -> Result:
    return json.loads((find_results() / f"{name}.json").read_bytes())


def declared(result: Result) -> Experiment:
    """Without the claims that its photos cannot test: with one class, there is no species to recognise."""
    experiment = EXPERIMENTS[result["name"]](Scale(**result["budget"]))
    return replace(experiment, claims=[c for c in experiment.claims if c.metric in result["arms"][c.winner]])


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ([cell.replace("|", r"\|").replace("<", "&lt;") for cell in row] for row in [head, *rows])
    first, *rest = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([first, "| ---" + " | ---" * (len(head) - 1) + " |", *rest])


def metric_of(column: str) -> Metric:
    return METRICS[column.removesuffix("_wrong_control")]


def with_margin(middle: float, margin: float, metric: Metric, sign: str = "") -> str:
    digits = 0 if max(abs(middle), margin) >= 100 else metric.digits
    return f"{middle:{sign},.{digits}f}" + (f" ± {margin:,.{digits}f}" if margin else "")


def arms_table(result: Result, columns: Sequence[str] = ()) -> str:
    columns, arms = columns or declared(result).columns, list(result["arms"].values())

    def cells(scores: dict[str, list[float]], suffix: str = "") -> list[str]:
        found = [(scores.get(column + suffix), metric_of(column)) for column in columns]
        return [with_margin(*interval(values), metric) if values else "" for values, metric in found]

    def training(name: str) -> list[str]:
        settings = result["settings"][name]
        return [f"{settings['steps']} at {settings['lr']:g}" if "steps" in settings else "bundled"]

    rows = [[name, *cells(scores), *training(name)] for name, scores in result["arms"].items()]
    pooled = {metric: values for scores in arms for metric, values in scores.items()}
    bounds = {title: cells(pooled, f"_{suffix}") for suffix, title in BOUNDS.items()}
    rows += [[title, *own, ""] for title, own in bounds.items() if any(own)]
    arrows = {column: "↑" if metric_of(column).higher_is_better else "↓" for column in columns}
    head = [
        "wrong control" if "wrong" in c else f"{METRICS[c].title} {arrows[c] * ('weights' not in c)}".strip()
        for c in columns
    ]
    return table(["Arm", *head, "Steps and rate"], rows)


def claim_rows(result: Result) -> list[list[str]]:
    rows, arms, experiment = [], result["arms"], declared(result)
    for claim in experiment.claims:
        metric = METRICS[claim.metric]
        ours = ", ".join(with_margin(mean(values), 0, metric) for values in sides(claim, arms))
        gap, word = with_margin(*lead(claim, arms), metric, "+"), verdict(claim, arms, experiment.sound)
        rows.append([claim.text, claim.paper, f"{metric.title.split(',')[0]} {ours}", gap, word])
    return rows


def claims_table(result: Result) -> str:
    return table(["Claim", "Paper", "Ours", "Lead", "Verdict"], claim_rows(result))


def method(result: Result) -> str:
    sizes = ", ".join(f"{w}x{h}" for w, h in next(iter(result["settings"].values()))["sizes"])
    return (
        f"The `{result['budget']['name']}` budget: {len(result['seeds'])} seeds, each scored on "
        f"{result['samples']} held-out pictures of its own at {sizes}. ± is a 95% interval."
    )

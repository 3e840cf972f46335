"""The commands that measure: experiment and bench."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..common.errors import look_up
from .options import Device, Download, read_data, resumable


def experiment(
    name: Annotated[str, Argument(help="Such as fusion, or all. A wrong name lists the others.")],
    budget: Annotated[str, Option(help="smoke, laptop or gpu.")] = "laptop",
    out: Annotated[Path | None, Option("--out", "-o", help="For the results. Default: data/results.")] = None,
    runs: Annotated[Path, Option(help="Keeps finished runs, to resume and to share.")] = Path(
        "runs/experiments"
    ),
    photos: Annotated[str, Option(help="For the experiments on photos: a folder, or 'flowers'.")] = "flowers",
    download: Download = False,
    device: Device = None,
) -> None:
    """Put one of the papers' claims to the test. Repeat the command to resume."""
    from ..common.devices import pick_device
    from ..experiments import report
    from ..experiments.catalogue import EXPERIMENTS
    from ..experiments.design import SCALES
    from ..experiments.runner import result_path, run_experiment, save_result
    from ..experiments.runs import Lab
    from ..experiments.store import Store

    scale = look_up(SCALES, budget, "budget")
    names = look_up({known: [known] for known in EXPERIMENTS} | {"all": [*EXPERIMENTS]}, name, "experiment")
    pictures = read_data(photos, download) if any(known.endswith("photos") for known in names) else None
    for known in names:
        own = scale.for_photos() if known.endswith("photos") else scale
        lab = Lab(own, Store(runs.expanduser()), pick_device(device), pictures)
        path = result_path(out, known, budget)
        with resumable():
            result, sheet = run_experiment(lab, known, EXPERIMENTS[known](own))
        save_result(result, sheet, path)
        print(report.arms_table(result), report.claims_table(result), report.method(result), sep="\n\n")
        print(f"The results are in {path}, and the pictures in {path.with_suffix('.png')}")


def bench(
    part: Annotated[
        list[str] | None,
        Option(help="decoding, large, flowers, frido (the defaults), scale, released, startup or training."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A JSON file for the rows. A run resumes from it.")
    ] = None,
    repeats: Annotated[int, Option(help="Each time is the best of this many runs.")] = 2,
    device: Device = None,
) -> None:
    """Time our sampling beside its peers, on a quiet machine."""
    from ..experiments.benchmark import run

    for line in run(part or ["decoding", "large", "flowers", "frido"], device, repeats, out):
        print(line, flush=True)

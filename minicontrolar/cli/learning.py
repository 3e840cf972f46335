"""The commands that take data: train and evaluate."""

import json
import re
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..arguments import parse_pairs, parse_size
from ..errors import InputError, check_number, look_up
from ..files import write_atomically
from .options import DATA_HELP, Device, Download, Model, read_data, report_skipped, resumable

if TYPE_CHECKING:
    from ..datasets import Dataset

SCORED, SCORING_SECONDS = 64, 9  # held-out pictures at the end of a run, and the time set aside for them

Format = Annotated[
    str,
    Option(
        "--format", help="coco, visual-genome, label-maps, table or folders. Default: the first that fits."
    ),
]
Table = Annotated[str, Option(help="The CSV or JSON lines file in the folder that lists the photos.")]
Columns = Annotated[str, Option(help="The table's columns, such as file=image,label=type or caption=text.")]
DepthModel = Annotated[str, Option(help="A transformers model that finds the depth of each photo.")]
LeaveOut = Annotated[list[str] | None, Option(help="A class to do without. Repeatable.")]


def recorded_command() -> str:
    """Models get shared, so this keeps only the last part of each path."""
    words = [re.sub(r"^((?:[\w-]+=)*).*[/\\](?=.)", r"\1", word) for word in sys.argv[1:]]
    return shlex.join(["minicontrolar", *words])


def scorer(pipe: Any) -> Any:
    from .. import evaluation
    from ..frido import evaluation as for_frido
    from ..pipeline import Pipeline

    return evaluation if isinstance(pipe, Pipeline) else for_frido


def finish(pipe: Any, data: "Dataset", out: Path) -> None:
    """Put the last sample sheet and the held-out scores beside the model."""
    sheets = (out / "training" / list(pipe.networks)[-1]).glob("samples-*.png")
    shutil.copyfile(max(sheets, key=lambda path: path.stat().st_mtime), out / "samples.png")
    if data.skipped:
        write_atomically(out / "skipped.txt", "\n".join([*data.skipped, ""]).encode(errors="replace"))
    try:
        scores = scorer(pipe).evaluate(pipe, data, count=SCORED, realism=False)
        write_atomically(out / "scores.json", json.dumps(scores, indent=2).encode())
        print(scorer(pipe).table(scores))
    except InputError as error:  # the model is good all the same
        print(f"There are no scores. {error}", file=sys.stderr)
    print(f"The model is in {out}. Look at {out / 'samples.png'}")


def train(
    data: Annotated[str, Argument(help=DATA_HELP)],
    out: Annotated[Path, Option("--out", "-o", help="The run's folder. Repeat the command to resume.")],
    minutes: Annotated[float | None, Option(help="The time for it all. Default: the recipe's.")] = None,
    steps: Annotated[int | None, Option(help="Steps for each stage.")] = None,
    recipe: Annotated[
        str, Option(help="default (10 minutes), frido, or a bundled model's name.")
    ] = "default",
    kind: Annotated[
        str | None, Option(help="The controls, such as canny,lineart. Default: what the data suggests.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Such as backbone=mamba. Repeatable.")
    ] = None,
    init: Annotated[str | None, Option(help="Fine-tune this ControlAR model, such as flowers.")] = None,
    tuning: Annotated[str, Option(help="With --init: full, lora or frozen.")] = "full",
    tokenizer: Annotated[str | None, Option(help="Reuse this model's tokenizer.")] = None,
    layout: Format = "",
    table: Table = "",
    columns: Columns = "",
    leave_out: LeaveOut = None,
    whole: Annotated[
        bool, Option("--whole", help="Squeeze photos into the frame, and crop nothing.")
    ] = False,
    depth_model: DepthModel = "",
    seed: int = 0,
    download: Download = False,
    device: Device = None,
) -> None:
    """Train a tokenizer and then a generator, and score them."""
    started, out = time.monotonic(), out.expanduser()
    from .. import parallel
    from ..datasets import Reading
    from ..loading import load
    from ..pipeline import Pipeline
    from ..recipes import RECIPES, Recipe
    from ..stages import check_folder, run_recipe

    chosen = look_up(RECIPES, recipe, "recipe")
    check_number("minutes", 1 if minutes is None else minutes, 1e-9)
    check_folder(out)
    if (init and tokenizer) or (tuning != "full" and not init):
        raise InputError("--tuning needs --init, and --init brings its own tokenizer. Drop one of them.")
    start, reused = (
        load(init, "cpu") if init else None,
        load(tokenizer, "cpu").tokenizer if tokenizer else None,
    )
    if start and not (isinstance(start, Pipeline) and isinstance(chosen, Recipe)):
        raise InputError("--init fine-tunes ControlAR models. For Frido, reuse a tokenizer with --tokenizer.")
    reading = Reading(layout, table, parse_pairs(columns, "--columns"), leave_out or [], whole, depth_model)
    pictures = read_data(data, download, reading)
    chosen = (chosen.like(start) if start else chosen).suited_to(pictures)
    chosen = chosen.changed([*(settings or []), *([f"kind={kind}"] if kind else [])])
    # Reading has used some of the time, and scoring will. Training gets at least a third.
    left = minutes and max(minutes / 3, minutes - (time.monotonic() - started + SCORING_SECONDS) / 60)
    chosen, known = chosen.lasting(left, steps, new_tokenizer=not (start or reused)), len(pictures.skipped)
    chosen.rehearse(pictures)  # so that a mistake is all that is printed
    print(pictures.summary(), file=sys.stderr)
    with resumable():
        pipe = run_recipe(chosen, pictures, out, reused, seed, device, recorded_command(), start, tuning)
    report_skipped(pictures.skipped[known:])
    if parallel.is_first():
        finish(pipe, pictures, out)


def evaluate(
    data: Annotated[str, Option(help=DATA_HELP)],
    model: Model = "flowers",
    size: Annotated[str, Option(metavar="WxH")] = "64x64",
    kind: Annotated[
        str | None,
        Option(help="The control, or for Frido text, labels, graph or layout. Default: the model's."),
    ] = None,
    strength: Annotated[float | None, Option(help="For ControlAR: 0 scores the prompt alone.")] = None,
    best_of: Annotated[int | None, Option(help="For Frido: the judge picks from this many.")] = None,
    count: Annotated[int, Option(help="At most this many held-out pictures.")] = 500,
    seed: int = 0,
    realism: Annotated[bool, Option(help="Realism downloads DINOv2-S (88 MB) once.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    layout: Format = "",
    table: Table = "",
    columns: Columns = "",
    leave_out: LeaveOut = None,
    depth_model: DepthModel = "",
    download: Download = False,
    device: Device = None,
) -> None:
    """Score a model on held-out pictures. By default, the folder is read as it was in training."""
    from ..datasets import Reading
    from ..loading import load
    from ..pipeline import Pipeline

    pixels, pipe = parse_size(size), load(model, device)
    own = {name: x for name, x in {"strength": strength, "best_of": best_of}.items() if x is not None}
    if (other := "best_of" if isinstance(pipe, Pipeline) else "strength") in own:
        raise InputError(f"--{other.replace('_', '-')} is for the other method. Leave it out.")
    given = dict(format=layout, table=table, columns=parse_pairs(columns, "--columns"), leave_out=leave_out)
    given["depth_model"] = depth_model
    reading = Reading(**pipe.card.training.get("reading", {}) | {name: x for name, x in given.items() if x})
    pictures = read_data(data, download, reading)
    scores = scorer(pipe).evaluate(pipe, pictures, pixels, count, seed, realism, kind=kind, **own)
    print(json.dumps(scores, indent=2) if as_json else scorer(pipe).table(scores))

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

from ..common.errors import InputError, check_number, look_up
from ..common.files import write_atomically
from .arguments import parse_pairs, parse_size
from .options import (
    DATA_HELP,
    Device,
    Download,
    Model,
    Out,
    Plugins,
    check_options,
    read_data,
    report_skipped,
    resumable,
    with_settings,
)

if TYPE_CHECKING:
    from ..datasets import Dataset

SCORED, SCORING_SECONDS = 64, 9  # held-out pictures at the end of a run, and the time set aside for them

Format = Annotated[
    str,
    Option(
        "--format",
        help="coco, visual-genome, label-maps, table, pairs or folders. Default: the first that fits.",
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


def finish(pipe: Any, data: "Dataset", out: Path, before: Any = None) -> None:
    """Put the last sample sheet and the held-out scores beside the model. `before`: its task, untrained."""
    from ..metrics import evaluation

    sheets = (out / "training" / list(pipe.networks)[-1]).glob("samples-*.png")
    shutil.copyfile(max(sheets, key=lambda path: path.stat().st_mtime), out / "samples.png")
    if data.skipped:
        write_atomically(out / "skipped.txt", "\n".join([*data.skipped, ""]).encode(errors="replace"))
    try:
        scores = evaluation.evaluate(pipe, data, count=SCORED, realism=False)
        print(evaluation.table(scores))
        if before:
            old = evaluation.evaluate(before.pipe, data, count=SCORED, realism=False)
            scores["before"] = {"f1": old["f1"], "held_out_loss": before.held_out_loss()}
            loss = pipe.card.training["generator"]["held_out_loss"]
            print(f"Before fine-tuning, F1 was {old['f1']:.1f}, and now it is {scores['f1']:.1f}.")
            print(f"The held-out loss was {scores['before']['held_out_loss']:.3f}, and now it is {loss:.3f}.")
        write_atomically(out / "scores.json", json.dumps(scores, indent=2).encode())
    except InputError as error:  # the model is good all the same
        print(f"There are no scores. {error}", file=sys.stderr)


def inspect(
    folder: Annotated[str, Argument(help="A folder of photos.")],
    out: Out = None,
    every_file: Annotated[bool, Option("--files", help="List each file with its role.")] = False,
    layout: Format = "",
    table: Table = "",
    columns: Columns = "",
    leave_out: LeaveOut = None,
) -> None:
    """Show how train would read a folder: each file's role, the split, the classes and some examples."""
    from ..common.outputs import output_paths, save_output
    from ..datasets import Photos, Reading, example_sheet, report, roles

    data = read_data(
        folder, False, Reading(layout, table, parse_pairs(columns, "--columns"), leave_out or [])
    )
    if not isinstance(data, Photos):
        raise InputError("The scenes are rendered, and have no files. Give a folder.")
    (path,) = output_paths(out, 1, [data.root / name for name in data.files.paths])
    print(report(data))
    for name, role in sorted(roles(data).items()) if every_file else ():
        print(f"{name!r}: {role}")
    print(f"Examples are in {save_output(example_sheet(data), path, 'inspect')}")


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
    plugins: Plugins = None,
) -> None:
    """Train a tokenizer and then a generator, and score them."""
    started, out = time.monotonic(), out.expanduser()
    from ..datasets import Photos, Reading
    from ..datasets.inventory import unused
    from ..pipeline import ControlARPipeline, load
    from ..recipes import RECIPES, Recipe
    from ..training import parallel
    from ..training.runs import check_folder, run_recipe

    chosen = look_up(RECIPES, recipe, "recipe")
    check_number("minutes", 1 if minutes is None else minutes, 1e-9)
    check_folder(out)
    if (init and tokenizer) or (tuning != "full" and not init):
        raise InputError("--tuning needs --init, and --init brings its own tokenizer. Drop one of them.")
    start, reused = (
        load(init, "cpu") if init else None,
        load(tokenizer, "cpu").tokenizer if tokenizer else None,
    )
    if start and not (isinstance(start, ControlARPipeline) and isinstance(chosen, Recipe)):
        raise InputError("--init fine-tunes ControlAR models. For Frido, reuse a tokenizer with --tokenizer.")
    reading = Reading(layout, table, parse_pairs(columns, "--columns"), leave_out or [], whole, depth_model)
    pictures = read_data(data, download, reading, device)
    chosen = (chosen.like(start) if start else chosen).suited_to(pictures)
    chosen = chosen.changed([*(settings or []), *([f"kind={kind}"] if kind else [])])
    # Reading has used some of the time, and scoring will. Training gets at least a third.
    left = minutes and max(minutes / 3, minutes - (time.monotonic() - started + SCORING_SECONDS) / 60)
    chosen, known = chosen.lasting(left, steps, new_tokenizer=not (start or reused)), len(pictures.skipped)
    chosen.rehearse(pictures)  # so that a mistake is all that is printed
    print(
        pictures.summary(),
        *(unused(pictures) if isinstance(pictures, Photos) else ()),
        sep="\n",
        file=sys.stderr,
    )
    with resumable():
        pipe = run_recipe(chosen, pictures, out, reused, seed, device, recorded_command(), start, tuning)
    report_skipped(pictures.skipped[known:])
    if parallel.is_first():
        try:
            before = start and chosen.new_task(pictures, start.tokenizer, seed, pipe.device, start)
            finish(pipe, pictures, out, before)
        finally:  # also after Ctrl-C, since only the scores are then missing
            print(f"The model is in {out}. Look at {out / 'samples.png'}")


@with_settings
def evaluate(
    data: Annotated[str, Option(help=DATA_HELP)],
    model: Model = "flowers",
    size: Annotated[str | None, Option(metavar="WxH", help="Default: 64x64, or the model's least.")] = None,
    kind: Annotated[
        str | None,
        Option(help="The control, or for Frido text, labels, graph or layout. Default: the model's."),
    ] = None,
    best_of: Annotated[int, Option(help="On scenes: the judge picks each picture from this many.")] = 1,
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
    plugins: Plugins = None,
    **settings: Any,
) -> None:
    """Score a model on held-out pictures. By default, the folder is read as it was in training."""
    from ..datasets import Reading
    from ..metrics import evaluation
    from ..pipeline import load

    pixels, pipe = parse_size(size) if size else None, load(model, device)
    settings = check_options(pipe, settings)
    given = dict(format=layout, table=table, columns=parse_pairs(columns, "--columns"), leave_out=leave_out)
    given["depth_model"] = depth_model
    reading = Reading(
        **pipe.card.training.get("reading", {})
        | {"leave_out": []}
        | {name: x for name, x in given.items() if x}
    )
    pictures = read_data(data, download, reading, device)
    scores = evaluation.evaluate(pipe, pictures, pixels, count, seed, realism, kind, best_of, **settings)
    print(json.dumps(scores, indent=2) if as_json else evaluation.table(scores))

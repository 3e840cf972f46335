"""The `minicontrolar` command. Each subcommand imports what it needs, so that --help is quick."""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .arguments import gather_controls, output_paths, parse_size, parse_strengths
from .errors import InputError, look_up

if TYPE_CHECKING:
    from .datasets import Dataset

app = typer.Typer(
    help="Controllable image generation, small enough to read.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DATA_HELP = "A folder with one subfolder of photos for each class, 'scenes' or 'flowers'."
Model = Annotated[str, Option(help="A bundled model or a run folder.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. Default: the best one present.")]
Download = Annotated[bool, Option("--download", help="Allow fetching the 'flowers' photos (218 MB).")]
Out = Annotated[Path | None, Option("--out", "-o", help="Where to save. Default: a new file in out/.")]


def read_data(source: str, download: bool) -> "Dataset":
    from .datasets import open_dataset

    data = open_dataset(source, download)
    if data.skipped:
        print(f"Skipped {len(data.skipped)} unreadable files:", *data.skipped, sep="\n  ", file=sys.stderr)
    return data


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to resume.", file=sys.stderr)
        raise typer.Exit(130) from None


@app.command()
def demo(out: Out = None, device: Device = None) -> None:
    """Turn the edges of a real photo into five kinds of flower."""
    from .course.demo import demo_sheet
    from .images import save_image

    (path,) = output_paths(out, "demo", 1, [])
    save_image(demo_sheet(device), path)
    print(f"The picture is in {path.resolve()}")


@app.command()
def generate(
    model: Model = "flowers",
    prompt: Annotated[str | None, Option(help="A class, or for a text model a caption.")] = None,
    image: Annotated[Path | None, Option(help="A photo to extract the control from.")] = None,
    scene: Annotated[int | None, Option(help="A built-in scene to take the control from.")] = None,
    kind: Annotated[
        str, Option(help="The controls for --image or --scene, such as canny,lineart.")
    ] = "canny",
    control: Annotated[
        list[str] | None, Option(metavar="KIND=FILE", help="A ready-made map. Repeatable.")
    ] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="Default: the control's shape.")] = None,
    strength: Annotated[
        list[str] | None, Option(metavar="[KIND=]NUMBER", help="0 ignores the control; 1 follows it.")
    ] = None,
    redraw: Annotated[Path | None, Option(help="A picture to change, where --mask is bright.")] = None,
    mask: Annotated[Path | None, Option(help="White where --redraw may change.")] = None,
    guidance: Annotated[float | None, Option(help="1 is unguided; more is bolder.")] = None,
    prompt_guidance: Annotated[float | None, Option(help="Extra guidance for the prompt alone.")] = None,
    temperature: Annotated[float | None, Option(help="Lower is smoother; 0 is greedy.")] = None,
    top_k: Annotated[int | None, Option(help="Draw from this many codes; 0 is all.")] = None,
    top_p: Annotated[float | None, Option(help="Draw from this much of the probability.")] = None,
    min_p: Annotated[float | None, Option(help="Keep guidance from choosing unlikely codes.")] = None,
    seed: Annotated[int | None, Option(help="Picture i uses seed + i. Default: random.")] = None,
    num_images: Annotated[int, Option("--num-images", "-n", help="Saved as NAME-0, NAME-1, ...")] = 1,
    out: Out = None,
    device: Device = None,
    dtype: Annotated[str, Option(help="float32 or bfloat16.")] = "float32",
) -> None:
    """Make pictures from a prompt, controls, both or neither."""
    from .images import check_output_size, check_picture_count, save_image

    pixels = None if size is None else check_output_size(parse_size(size))
    check_picture_count(num_images)
    maps, inputs = gather_controls(image, scene, kind, control or [], pixels)
    strengths = parse_strengths(strength or [], maps)
    paths = output_paths(out, "picture", num_images, [*inputs, *filter(None, [redraw, mask])])

    from .pipeline import load  # only now, so that a wrong file is reported before torch loads

    pictures = load(model, device, dtype).generate(
        prompt, maps, pixels, strengths, guidance, seed, num_images, temperature=temperature, top_k=top_k,
        top_p=top_p, prompt_guidance=prompt_guidance, min_p=min_p, redraw=redraw, mask=mask,
    )  # fmt: skip
    for picture, path in zip(pictures, paths):
        save_image(picture, path)
        print(f"{path} ({picture.width}x{picture.height}, seed {picture.info['seed']})")


@app.command()
def train(
    data: Annotated[str, Argument(help=DATA_HELP)],
    out: Annotated[Path, Option("--out", "-o", help="The run's folder. Repeat the command to resume.")],
    minutes: Annotated[float | None, Option(help="Training time in all. Default: the recipe's.")] = None,
    steps: Annotated[int | None, Option(help="Steps for each stage.")] = None,
    recipe: Annotated[str, Option(help="default (10 minutes), or a bundled model's name.")] = "default",
    kind: Annotated[
        str | None, Option(help="The controls, such as canny,lineart. Default: the recipe's.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Such as backbone=mamba. Repeatable.")
    ] = None,
    tokenizer: Annotated[str | None, Option(help="Reuse this model's tokenizer.")] = None,
    seed: int = 0,
    download: Download = False,
    device: Device = None,
) -> None:
    """Train a tokenizer and then a generator."""
    from .model_files import load_model
    from .recipes import RECIPES, check_folder, run_recipe

    chosen = look_up(RECIPES, recipe, "recipe").lasting(minutes, steps, new_tokenizer=tokenizer is None)
    chosen = chosen.changed([*(settings or []), *([f"kind={kind}"] if kind else [])])
    check_folder(out)
    reused = load_model(tokenizer)[0] if tokenizer else None
    # Models get shared, so the recorded command keeps only the last part of each path.
    words = [re.sub(r"^((?:[\w-]+=)*).*[/\\](?=.)", r"\1", word) for word in sys.argv[1:]]
    pictures = read_data(data, download)
    with resumable():
        run_recipe(chosen, pictures, out, reused, seed, device, shlex.join(["minicontrolar", *words]))
    print(f"The model is in {out}, and its sample sheets are in {out / 'training'}")


@app.command()
def evaluate(
    data: Annotated[str, Option(help=DATA_HELP)],
    model: Model = "flowers",
    size: Annotated[str, Option(metavar="WxH")] = "64x64",
    kind: Annotated[str | None, Option(help="The control to give. Default: the model's first.")] = None,
    strength: Annotated[float | None, Option(help="0 scores the prompt alone.")] = None,
    count: Annotated[int, Option(help="At most this many held-out pictures.")] = 500,
    seed: int = 0,
    realism: Annotated[bool, Option(help="Realism downloads DINOv2-S (88 MB) once.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    download: Download = False,
    device: Device = None,
) -> None:
    """Score a model on held-out pictures."""
    from . import evaluation
    from .pipeline import load

    pixels, pipe = parse_size(size), load(model, device)
    scores = evaluation.evaluate(
        pipe, read_data(data, download), pixels, count, seed, realism, None, kind, strength
    )
    print(json.dumps(scores, indent=2) if as_json else evaluation.table(scores))


@app.command()
def experiment(
    name: Annotated[str, Argument(help="Such as fusion, or all. A wrong name lists the others.")],
    budget: Annotated[str, Option(help="smoke, laptop or gpu.")] = "laptop",
    out: Annotated[Path | None, Option("--out", "-o", help="For the results. Default: data/results.")] = None,
    runs: Annotated[Path, Option(help="Keeps finished runs, to resume and to share.")] = Path(
        "runs/experiments"
    ),
    photos: Annotated[str, Option(help="For the experiment on photos: a folder, or 'flowers'.")] = "flowers",
    download: Download = False,
    device: Device = None,
) -> None:
    """Put one of the paper's claims to the test. Repeat the command to resume."""
    from .devices import pick_device
    from .experiments import report
    from .experiments.controlar import EXPERIMENTS
    from .experiments.design import SCALES
    from .experiments.runner import result_path, run_experiment
    from .experiments.runs import Lab
    from .experiments.store import Store

    scale = look_up(SCALES, budget, "budget")
    names = look_up({known: [known] for known in EXPERIMENTS} | {"all": [*EXPERIMENTS]}, name, "experiment")
    pictures = read_data(photos, download) if any(known.endswith("photos") for known in names) else None
    lab = Lab(scale, Store(runs.expanduser()), pick_device(device), pictures)
    for known in names:
        path = result_path(out, known, budget)
        with resumable():
            result = run_experiment(lab, known, EXPERIMENTS[known](scale), path)
        print(report.arms_table(result), report.claims_table(result), report.method(result), sep="\n\n")
        print(f"The results are in {path}, and the pictures in {path.with_suffix('.png')}")


@app.command()
def bench(
    part: Annotated[
        list[str] | None,
        Option(
            help="decoding, large, flowers, scale, startup or training. Repeatable. Default: the first three."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A JSON file for the rows. A run resumes from it.")
    ] = None,
    repeats: Annotated[int, Option(help="Each time is the best of this many runs.")] = 2,
    device: Device = None,
) -> None:
    """Time decoding beside the transformers library, on a quiet machine."""
    from .benchmark import run

    for line in run(part or ["decoding", "large", "flowers"], device, repeats, out):
        print(line, flush=True)


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:  # OSError: a full disk, or a folder that cannot be written
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

"""The `minicontrolar` command. Each subcommand imports what it needs, so that --help is quick."""

import json
import re
import shlex
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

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


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise InputError(f"--size is WIDTHxHEIGHT in pixels, such as 96x64, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def output_paths(out: Path | None, stem: str, number: int, inputs: list[Path]) -> list[Path]:
    """One path for each picture. Only a name that the user chose may replace a file, and never an input."""
    from .images import format_for

    if out is None:
        names = (Path("out", f"{stem}-{i}.png") for i in count())
        free = (name for name in names if not name.exists())
        return [next(free) for _ in range(number)]
    format_for(out)
    paths = [out] if number == 1 else [out.with_stem(f"{out.stem}-{i}") for i in range(number)]
    for path in paths:
        if path.is_dir() or (path.exists() and any(i.exists() and path.samefile(i) for i in inputs)):
            raise InputError(f"{str(path)!r} is a folder or one of the inputs. Choose another --out.")
    return paths


def read_data(source: str, download: bool) -> "Dataset":
    from .datasets import open_dataset

    data = open_dataset(source, download)
    if data.skipped:
        print(f"Skipped {len(data.skipped)} unreadable files:", *data.skipped, sep="\n  ", file=sys.stderr)
    return data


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
    prompt: Annotated[str | None, Option(help="One of the model's classes.")] = None,
    image: Annotated[Path | None, Option(help="A photo to extract the control from.")] = None,
    kind: Annotated[str, Option(help="The control to extract from --image.")] = "canny",
    control: Annotated[list[str] | None, Option(metavar="KIND=FILE", help="A ready-made map.")] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="Default: the control's shape.")] = None,
    strength: Annotated[float | None, Option(help="0 ignores the control; 1 follows it.")] = None,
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
) -> None:
    """Make pictures from a class, a control, both or neither."""
    from .controls import extract_control
    from .images import check_output_size, check_picture_count, open_image, save_image

    pixels = None if size is None else check_output_size(parse_size(size))
    check_picture_count(num_images)
    maps, inputs = ({kind: extract_control(image, kind)}, [image]) if image else ({}, [])
    for entry in control or []:
        name, _, file = entry.partition("=")
        if not file:
            raise InputError(f"--control is KIND=FILE, such as canny=sketch.png, not {entry!r}.")
        if name in maps:
            raise InputError(f"The {name} control is given twice. Keep one --image or --control for it.")
        inputs.append(Path(file).expanduser())
        maps[name] = open_image(file)
    paths = output_paths(out, "picture", num_images, inputs)

    from .pipeline import load  # only now, so that a wrong file is reported before torch loads

    pipe = load(model, device)
    pictures = pipe.generate(
        prompt,
        maps,
        pixels,
        strength,
        guidance,
        seed,
        num_images,
        temperature,
        top_k,
        top_p,
        prompt_guidance,
        min_p,
    )
    for picture, path in zip(pictures, paths):
        save_image(picture, path)
        print(f"{path} ({picture.width}x{picture.height}, seed {picture.info['seed']})")


@app.command()
def train(
    data: Annotated[str, Argument(help=DATA_HELP)],
    out: Annotated[Path, Option("--out", "-o", help="The run's folder. Repeat the command to resume.")],
    minutes: Annotated[float | None, Option(help="Training time in all. Default: the recipe's.")] = None,
    steps: Annotated[int | None, Option(help="Steps for each stage.")] = None,
    recipe: Annotated[str, Option(help="default (10 minutes), flowers or scenes-tiny.")] = "default",
    kind: Annotated[str, Option(help="canny; for scenes also depth or seg.")] = "canny",
    tokenizer: Annotated[str | None, Option(help="Reuse this model's tokenizer.")] = None,
    seed: int = 0,
    download: Download = False,
    device: Device = None,
) -> None:
    """Train a tokenizer and then a generator."""
    from .model_files import load_model
    from .recipes import RECIPES, check_folder, run_recipe

    chosen = look_up(RECIPES, recipe, "recipe").lasting(minutes, steps, new_tokenizer=tokenizer is None)
    chosen = replace(chosen, generator_training=replace(chosen.generator_training, kind=kind))
    check_folder(out)
    reused = load_model(tokenizer)[0] if tokenizer else None
    # Models get shared, so the recorded command keeps only the last part of each path.
    words = [re.sub(r"^(--[\w-]+=)?.*[/\\](?=.)", r"\1", word) for word in sys.argv[1:]]
    pictures = read_data(data, download)
    try:
        run_recipe(chosen, pictures, out, reused, seed, device, shlex.join(["minicontrolar", *words]))
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(f"The model is in {out}, and its sample sheets are in {out / 'training'}")


@app.command()
def evaluate(
    data: Annotated[str, Option(help=DATA_HELP)],
    model: Model = "flowers",
    size: Annotated[str, Option(metavar="WxH")] = "64x64",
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
    scores = evaluation.evaluate(pipe, read_data(data, download), pixels, count, seed, realism)
    print(json.dumps(scores, indent=2) if as_json else evaluation.table(scores))


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:  # OSError: a full disk, or a folder that cannot be written
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

"""What several commands share."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ..common.errors import InputError
from ..common.settings import Denoising
from ..variants.guidance import PromptGuidance

if TYPE_CHECKING:
    from ..datasets import Dataset, Reading
    from ..pipeline import Pipeline

DATA_HELP = "A folder of photos (see docs/data.md), 'scenes' or 'flowers'."
NAMED = 50  # skipped files that are printed; a run lists them all in skipped.txt
Model = Annotated[str, Option(help="A bundled model or a run folder.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. Default: the best one present.")]
Download = Annotated[bool, Option("--download", help="Allow fetching the 'flowers' photos (218 MB).")]
Out = Annotated[Path | None, Option("--out", "-o", help="Where to save. Default: a new file in out/.")]


def report_skipped(skipped: Sequence[str]) -> None:
    if skipped:
        more = [f"and {len(skipped) - NAMED} more"] * (len(skipped) > NAMED)
        print(f"Skipped {len(skipped)} files or rows:", *skipped[:NAMED], *more, sep="\n  ", file=sys.stderr)


def read_data(
    source: str, download: bool, reading: "Reading | None" = None, device: str | None = None
) -> "Dataset":
    from ..datasets import open_dataset

    data = open_dataset(source, download, reading, device)
    report_skipped(data.skipped)
    for note in data.notes:
        print(note, file=sys.stderr)
    return data


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to resume.", file=sys.stderr)
        raise typer.Exit(130) from None


def import_plugins(names: list[str] | None) -> list[str] | None:
    """Only the user's own words make code run: a model file never names a module."""
    for path in (Path(name).expanduser() for name in names or ()):
        if not path.is_file():
            raise InputError(f"--plugin {str(path)!r} is not a file. Give the path of your Python file.")
        sys.path.append(str(path.resolve().parent))  # for the files that it imports
        loader = SourceFileLoader(f"plugin_{path.stem}", str(path))
        sys.modules[loader.name] = module = ModuleType(loader.name)
        module.__file__ = str(path)
        loader.exec_module(module)
    return names


Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin", metavar="FILE", callback=import_plugins, help="Run your file, which registers its parts."
    ),
]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the command's `**settings` into an option for each sampling setting that it lacks."""
    *own, _ = inspect.signature(command).parameters.values()
    entries = {entry.name: entry for kind in (Denoising, PromptGuidance) for entry in fields(kind)}
    for name in [name for name in entries if name not in {parameter.name for parameter in own}]:
        option = Annotated[entries[name].type | None, Option(help=entries[name].metadata["help"])]  # type: ignore
        own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return command


def check_options(pipe: "Pipeline", options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, if `pipe.generate` takes them all."""
    given = {name: value for name, value in options.items() if value is not None}
    known = {*inspect.signature(pipe.generate).parameters, *vars(pipe.card.defaults)}  # type: ignore[attr-defined]
    for name in given.keys() - known:
        option = "control, --image or --scene" if name == "control" else name.replace("_", "-")
        method = "ControlAR" if pipe.method == "frido" else "Frido"
        raise InputError(f"--{option} is for {method} models, and this is not one. Change --model.")
    return given

"""Where new pictures go. Only a name that the user chose may replace a file, and never an input."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from .errors import InputError
from .files import claim_name
from .images import format_for, save_image


def output_paths(out: Path | None, number: int = 1, inputs: Sequence[Path] = ()) -> Sequence[Path | None]:
    """One for each picture. None stands for a new name."""
    if out is None:
        return [None] * number
    format_for(out := out.expanduser())
    paths = [out] if number == 1 else [out.with_stem(f"{out.stem}-{i}") for i in range(number)]
    sources = [source.expanduser() for source in inputs if source.expanduser().exists()]
    for path in paths:
        if path.is_dir() or (path.exists() and any(map(path.samefile, sources))):
            raise InputError(f"{str(path)!r} is a folder or one of the inputs. Choose another --out.")
    return paths


def save_output(image: Image.Image, path: Path | None, stem: str) -> Path:
    path = path or claim_name(Path("out"), stem, ".png")
    save_image(image, path)
    return path

"""What several commands share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

if TYPE_CHECKING:
    from ..datasets import Dataset, Reading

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


def read_data(source: str, download: bool, reading: "Reading | None" = None) -> "Dataset":
    from ..datasets import open_dataset

    data = open_dataset(source, download, reading)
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

"""Pictures to train and score on."""

import os
from pathlib import Path

from ..common.errors import InputError
from .base import Dataset, Example
from .inventory import example_sheet, report, roles
from .listing import Reading
from .photos import Photos
from .scenes import Scenes

__all__ = [
    "Dataset",
    "Example",
    "Photos",
    "Reading",
    "Scenes",
    "example_sheet",
    "open_dataset",
    "report",
    "roles",
]


def open_dataset(
    source: str | os.PathLike[str],
    download: bool = False,
    reading: Reading | None = None,
    device: str | None = None,
) -> Dataset:
    """`scenes`, `flowers`, or a folder of photos (see docs/data.md). `device` is for a depth model."""
    path = Path(source).expanduser()
    if source in ("scenes", "flowers") and path.is_dir():
        raise InputError(
            f"{source!r} names both a built-in data set and a folder here. "
            f"Write ./{source} for the folder, or run from another folder for the data set."
        )
    if source == "scenes":
        return Scenes()
    if source == "flowers":
        from .flowers import flowers_folder  # pooch is slow to import

        path = flowers_folder(download)
    if not path.is_dir():
        raise InputError(
            f"{os.fspath(source)!r} is not a folder. Give a folder of photos, 'scenes' or 'flowers'."
        )
    return Photos(path, reading, device=device)

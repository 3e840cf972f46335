"""Pictures to train and score on."""

import os
from pathlib import Path

from ..errors import InputError
from .base import Dataset, Example
from .listing import Reading
from .photos import Photos
from .scenes import Scenes

__all__ = ["Dataset", "Example", "Photos", "Reading", "Scenes", "open_dataset"]


def open_dataset(
    source: str | os.PathLike[str], download: bool = False, reading: Reading | None = None
) -> Dataset:
    """`scenes`, `flowers`, or a folder of photos in any format of docs/data.md."""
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
    return Photos(path, reading)

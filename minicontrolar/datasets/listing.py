"""What a folder holds: its files, and one `Record` for each photo. No picture is opened here."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..layouts import Graph, Layout

EXTENSIONS = set(".jpg .jpeg .jfif .mpo .png .webp .avif .heic .heif .tif .tiff .gif .bmp .ppm .pgm".split())  # noqa: SIM905
TRAINING = ("train", "training")
HELD_OUT = ("val", "valid", "validation", "test", "testing", "eval", "dev")


@dataclass(frozen=True)
class Reading:
    """How to read a folder, where the folder cannot say. A model keeps this, for `evaluate`."""

    format: str = ""  # by default, the first that fits
    table: str = ""  # a CSV or JSON lines file in the folder
    columns: Mapping[str, str] = field(default_factory=dict)  # file, label, caption or control -> its name
    leave_out: Sequence[str] = ()  # classes
    whole: bool = False  # squeeze each photo into the frame, rather than crop it
    depth_model: str = ""

    def shareable(self, root: Path) -> "Reading":
        """Without the paths of this machine."""
        within = (root / self.table).is_file() and not Path(self.table).is_absolute()
        model = Path(self.depth_model).name if Path(self.depth_model).is_dir() else self.depth_model
        return replace(self, table=self.table if within else Path(self.table).name, depth_model=model)


@dataclass(frozen=True, slots=True)
class Record:
    path: str  # from the folder's top, with forward slashes
    label: str = ""
    captions: Sequence[str] = ()
    control: str = ""  # the path of a ready-made map
    mask: str | Sequence[tuple[int, Any]] = ""  # the path of a label map, or COCO's (label, segmentation)
    layout: Layout = ()  # boxes in the pixels of `size`
    graph: Graph = ()
    size: tuple[int, int] | None = None  # as annotated; by default the photo's own


def tidy(text: object) -> str:
    """macOS stores accents apart, and spreadsheets collect stray spaces."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def split_of(path: str) -> str:
    """Gives "train" or "held out" if a folder on the way is named like `train` or `val2017`."""
    names = {name.lower().rstrip("0123456789") for name in path.split("/")[:-1][:2]}
    return "train" if names & {*TRAINING} else "held out" if names & {*HELD_OUT} else ""


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


class Listing:
    """A format's reader finds its files here, and leaves a line in `skipped` for each row that it drops."""

    def __init__(self, root: Path, reading: Reading) -> None:
        self.root, self.reading, self.skipped, self.notes = root, reading, list[str](), list[str]()
        self.mask_names: list[str] = []  # by label, where the format names them
        paths = []
        for folder, subfolders, names in os.walk(root, followlinks=True):
            here, inside = Path(folder).resolve(), Path(folder).relative_to(root).parts
            subfolders[:] = [
                name
                for name in subfolders
                if not name.startswith((".", "__MACOSX"))
                and not here.is_relative_to((here / name).resolve())  # a link that leads in a circle
                and not (here / name / "training" / "run.lock").exists()  # one of our runs, with its samples
            ]
            paths += ["/".join([*inside, name]) for name in names if name[0] != "."]
        paths.sort(key=lambda path: path.replace("/", "\0"))
        self.pictures = [path for path in paths if posixpath.splitext(path)[1].lower() in EXTENSIONS]
        self.texts = [
            path for path in paths if path.lower().endswith((".json", ".jsonl", ".csv", ".tsv", ".txt"))
        ]

    def inside(self, name: str) -> str:
        """A file's path from the folder's top. A shell completes it from the working folder instead."""
        typed = Path(name).expanduser().resolve()
        if (self.root / name).is_file() and not Path(name).is_absolute() or not typed.is_file():
            return name
        return (
            typed.relative_to(top) if typed.is_relative_to(top := self.root.resolve()) else typed
        ).as_posix()

    def named(self, pattern: str) -> list[str]:
        return [path for path in self.texts if Path(path.lower()).match(pattern)]

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.pictures:
            found[tidy(stem(path)).casefold()].append(path)
        return found

    def find(self, name: object, table: str, prefer: str = "") -> str:
        """The picture that a row of `table` names, or "". Only files inside the folder can be named.

        Tables leave out extensions and folders, and those from Windows ignore case and use backslashes.
        """
        wanted = posixpath.normpath(tidy(name).replace("\\", "/"))
        typed = posixpath.splitext(wanted)[1].lower() in EXTENSIONS
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(table), wanted))
        key = stem(wanted) if typed else posixpath.basename(wanted)
        paths = {
            p: tidy(p if typed else posixpath.splitext(p)[0]) for p in self.by_stem.get(key.casefold(), [])
        }
        ends = [p for p, x in paths.items() if ending(x, wanted) or ending(wanted, x)]
        exact = [p for p, x in paths.items() if x == beside]
        found = exact or [p for p in ends if prefer and prefer in p.split("/")] or ends
        if len(found) > 1:
            raise InputError(
                f"{name!r} in {table} could be {found[0]!r} or {found[1]!r}. Give its whole path."
            )
        if not found:
            self.skipped.append(f"{table} names {name!r}, which is not a picture in the folder.")
        return found[0] if found else ""


def ending(path: str, end: str) -> bool:
    return f"/{path}".casefold().endswith(f"/{end}".casefold())

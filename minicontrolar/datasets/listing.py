"""What a folder holds: its files, and one `Record` for each photo. No picture is decoded here."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from ..common.errors import InputError
from ..common.files import is_run
from ..common.images import is_picture
from ..common.layouts import Graph, Layout

EXTENSIONS = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
EXTENSIONS |= {".tif", ".tiff", ".gif", ".bmp", ".ppm", ".pgm"}
LITTER = re.compile(
    r"\..*|__MACOSX|@eaDir|@Recycle|#recycle|#snapshot|\$RECYCLE\.BIN|Thumbs\.db|desktop\.ini", re.I
)
THUMBNAILS = re.compile(r"(^|/)_?thumb(nail)?s/", re.I)
OUR_PICTURES = re.compile(r"(^|/)out/(picture|demo|sketchpad|inspect)(-control|-colour)?-\d+\.png")


@dataclass(frozen=True)
class Reading:
    """How to read a folder, where the folder cannot say. A model keeps this, for `evaluate`."""

    format: str = ""  # by default, the first that fits
    table: str = ""  # a CSV or JSON lines file in the folder
    columns: Mapping[str, str] = field(default_factory=dict)  # a role, such as label -> its name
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
    split: str = field(default="", repr=False)  # "train" or "held out", if the folder says so


def tidy(text: object) -> str:
    """macOS stores accents apart, and spreadsheets collect stray spaces."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


class Listing:
    """One walk over the folder. A format's reader finds its files here, and says what became of them."""

    def __init__(self, root: Path, reading: Reading) -> None:
        self.root, self.reading = root, reading
        self.skipped: list[str] = []  # a line for each row or file that had to be dropped
        self.notes: list[str] = []
        self.roles: dict[str, str] = {}  # of the files that are no picture of a record
        self.unused: dict[str, str] = {}  # and why
        self.mask_names: list[str] = []  # by label, where the format names them
        self.paths = sorted(self.walk(), key=lambda path: path.replace("/", "\0"))
        self.pictures = [
            p for p in self.paths if suffix(p) in EXTENSIONS or (not suffix(p) and is_picture(root / p))
        ]
        self.texts = [
            path for path in self.paths if suffix(path) in (".json", ".jsonl", ".csv", ".tsv", ".txt")
        ]
        originals = {stem(path): path for path in self.pictures if not THUMBNAILS.search(path)}
        for path in self.pictures:
            if OUR_PICTURES.search(path):
                self.unused[path] = "minicontrolar made it"
            elif THUMBNAILS.search(path) and self.size(path) < self.size(originals.get(stem(path), path)):
                self.unused[path] = "it is a thumbnail"
        self.pictures = [path for path in self.pictures if path not in self.unused]

    def walk(self) -> Iterator[str]:
        for folder, subfolders, names in os.walk(self.root, onerror=self.refused, followlinks=True):
            here, inside = Path(folder).resolve(), Path(folder).relative_to(self.root).parts
            for name in list(subfolders):
                path = "/".join([*inside, name, ""])
                if LITTER.fullmatch(name):
                    self.roles[path] = "system litter"
                elif here.is_relative_to((here / name).resolve()):
                    self.unused[path] = "it is a link that leads in a circle"
                elif is_run(here / name):
                    self.unused[path] = "it is a training run"
                else:
                    continue
                subfolders.remove(name)
            for name in names:
                if LITTER.fullmatch(name):
                    self.roles["/".join([*inside, name])] = "system litter"
                else:
                    yield "/".join([*inside, name])

    def refused(self, error: OSError) -> None:
        self.unused[f"{Path(error.filename).relative_to(self.root).as_posix()}/"] = "it cannot be opened"

    def size(self, path: str) -> int:
        try:
            return os.path.getsize(os.path.join(self.root, path))
        except OSError:  # reading it will fail too, and say why
            return 0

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

    @cached_property
    def folders(self) -> set[str]:
        """Those with pictures in or below them."""
        direct = {posixpath.dirname(path) for path in self.pictures}
        return {parent.as_posix() for folder in direct for parent in PurePosixPath(folder, "x").parents}

    @cached_property
    def folder_names(self) -> set[str]:
        return {posixpath.basename(folder) for folder in self.folders}

    def candidates(self, name: object, table: str) -> list[str]:
        """The pictures that a row of `table` may mean. Only files inside the folder can be named.

        Tables leave out extensions and folders, and those from Windows ignore case and use backslashes.
        """
        wanted, home = posixpath.normpath(tidy(name).replace("\\", "/")), posixpath.dirname(table)
        typed, beside = suffix(wanted) in EXTENSIONS, posixpath.normpath(posixpath.join(home, wanted))
        key = stem(wanted) if typed else posixpath.basename(wanted)
        paths = {
            p: tidy(p if typed else posixpath.splitext(p)[0]) for p in self.by_stem.get(key.casefold(), [])
        }
        exact = [p for p, x in paths.items() if x == beside]
        ends = exact or [p for p, x in paths.items() if ending(x, wanted) or ending(wanted, x)]
        # A table that belongs to one folder never borrows a picture of the same name from another.
        if home in self.folders and "/" not in wanted:
            return [path for path in ends if path.startswith(f"{home}/")]
        own = stem(table).rpartition("_")[2]  # as in instances_val2017.json, or val.csv
        return [path for path in ends if exact or own not in self.folder_names or own in path.split("/")]

    def find(self, name: object, table: str) -> str:
        """The one picture that a row of `table` names, or ""."""
        found = self.candidates(name, table)
        if len(found) > 1:
            raise InputError(
                f"{name!r} in {table} could be {found[0]!r} or {found[1]!r}. Give its whole path."
            )
        if not found:
            self.skipped.append(f"{table} names {name!r}, which is not a picture in the folder.")
        return found[0] if found else ""


def ending(path: str, end: str) -> bool:
    return f"/{path}".casefold().endswith(f"/{end}".casefold())

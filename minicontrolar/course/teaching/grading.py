"""`minicontrolar grade`: a folder of submissions -> one CSV row for each file."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePath

from tqdm import tqdm

from ...common.errors import InputError, check_number
from ...common.files import claim_name, write_atomically
from ...datasets.listing import LITTER
from ..checks import CHECKS
from .kernel import Kernel, Stopped

STATUSES = ("right", "wrong", "timed out", "crashed", "not attempted")  # from the best to the worst
CHECK = re.compile(r"""\b(?:\w+\.)*check\((?=\s*(?:exercise\s*=\s*)?["']([\d.]+)["'])""")
INSTALLING = re.compile(r"^\s*[!%].*\b(pip|conda|mamba)\b.*$", re.MULTILINE)
MOST_RESTARTS, LARGEST = 8, 50_000_000  # for one notebook; its bytes


def verdicts(cells: Sequence[str], seconds: float) -> Iterator[tuple[str, str]]:
    """Run the cells from the top. If one hangs or dies, start a new kernel and run the others."""
    waiting = [CHECK.sub("_graded(", INSTALLING.sub("", cell)) for cell in cells]
    # A student may have run a check again after a later cell, or only its own line.
    checking = [cell for cell in waiting if "_graded(" in cell]
    waiting += [line for cell in checking for line in cell.split("\n") if "_graded(" in line] + checking
    for _ in range(MOST_RESTARTS):
        with closing(Kernel()) as kernel:
            try:
                for cell in waiting:
                    yield from ((name, status) for name, status in kernel.run(cell, seconds))
                return
            except Stopped as stop:
                names = CHECK.findall(cell.replace("_graded(", "check("))
                yield from ((name, str(stop)) for name in names)
                waiting = [other for other in waiting if other not in cell]


def grade_notebook(name: str, content: bytes, seconds: float) -> dict[str, str]:
    """The best status of each exercise, for each lesson that the notebook's checks or its name point to."""
    cells = ["".join(cell["source"]) for cell in json.loads(content)["cells"] if cell["cell_type"] == "code"]
    named = {exercise for cell in cells for exercise in CHECK.findall(cell)} & CHECKS.keys()
    lessons = {exercise[:2] for exercise in named} or {PurePath(name).name[:2]}
    found = {(exercise, status) for exercise, status in (verdicts(cells, seconds) if named else ())}
    statuses = {}
    for exercise in (exercise for exercise in CHECKS if exercise[:2] in lessons):
        reached = [status for status in STATUSES if (exercise, status) in found]
        statuses[exercise] = reached[0] if reached else "wrong" if exercise in named else "missing"
    return statuses


def submissions(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each file, and each file inside a zip. One that is too large, or cannot be unpacked, is empty."""

    def handed_in(name: str) -> bool:
        return not any(map(LITTER.fullmatch, name.split("/"))) and not re.fullmatch(
            r"grades(-\d+)?\.csv", name
        )

    for path in sorted(folder.rglob("*")):
        if not (path.is_file() and handed_in(name := path.relative_to(folder).as_posix())):
            continue
        try:
            with zipfile.ZipFile(path) as archive:
                inside = [
                    x for x in archive.infolist() if ".ipynb" in x.filename.lower() and handed_in(x.filename)
                ]
                for entry in inside:
                    yield (
                        f"{name}/{entry.filename}",
                        archive.read(entry) if entry.file_size < LARGEST else b"",
                    )
            yield from [] if inside else [(name, b"")]
        except (zipfile.BadZipFile, RuntimeError, NotImplementedError):
            yield name, path.read_bytes() if path.stat().st_size < LARGEST else b""


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1].isspace() else cell


def grade_folder(folder: Path, out: Path | None = None, seconds: float = 20) -> Path:
    check_number("seconds", seconds, 0.1, 3600)
    if out and (out.suffix.lower() != ".csv" or out.exists()):
        raise InputError(
            f"--out must name a new .csv file, not {str(out)!r}. Earlier grades are never overwritten."
        )
    rows = []
    for name, content in tqdm(submissions(folder), "grading", unit="file", disable=None):
        try:
            statuses, note = grade_notebook(name, content, seconds), ""
        except (ValueError, KeyError, TypeError, RecursionError):
            statuses, note = {}, "unreadable"
        row = {
            "file": as_text(name),
            "right": list(statuses.values()).count("right"),
            "of": len(statuses),
        }
        row["note"] = note or ("" if statuses else "no exercises")
        rows.append(row | {f"exercise {number}": status for number, status in statuses.items()})
    if not rows:
        raise InputError(f"{str(folder)!r} holds no files. Give the folder with the submitted notebooks.")
    first = folder / "grades.csv"
    out = out or (claim_name(folder, "grades", ".csv", first=2) if first.exists() else first)
    table = io.StringIO()
    exercises = sorted({key for row in rows for key in row if key.startswith("exercise")})
    writer = csv.DictWriter(table, ["file", "right", "of", "note", *exercises], quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(out, table.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the mark
    return out

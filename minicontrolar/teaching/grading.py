"""`minicontrolar grade`: a folder of submitted notebooks -> one CSV row for each."""

import csv
import io
from itertools import count
from pathlib import Path

from tqdm import tqdm

from ..course.checks import CHECKS
from ..errors import InputError, check_number
from ..files import write_atomically
from .answers import find_attempts
from .worker import STATUSES, Worker


def grade_notebook(path: Path, seconds: float) -> dict[str, str]:
    """The best status of each exercise, for each lesson that the notebook's name or its checks point to."""
    attempts, worker = find_attempts(path), Worker(seconds)
    lessons = {name[:2] for name in attempts if name in CHECKS} or {path.name[:2]}
    statuses = {name: "missing" for name in CHECKS if name[:2] in lessons}
    try:
        for name in (name for name in statuses if name in attempts):
            found = [] if attempts[name] else ["wrong"]
            for attempt in reversed(attempts[name]):
                found += [] if "right" in found else [worker.status(name, attempt)]
            statuses[name] = min(found, key=STATUSES.index)
    finally:
        worker.stop()
    return statuses


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1].isspace() else cell


def grade_folder(folder: Path, out: Path | None = None, seconds: float = 20) -> Path:
    check_number("seconds", seconds, 0.1, 3600)
    found = [
        path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.suffix.lower() == ".ipynb"
    ]
    found = [path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]
    if not found:
        raise InputError(
            f"{str(folder)!r} holds no notebooks. Give the folder with the submitted .ipynb files."
        )
    names = (
        folder / f"grades{f'-{n}' * (n > 1)}.csv" for n in count(1)
    )  # an earlier one may have been edited
    out = out or next(name for name in names if not name.exists())
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out must name a .csv file, not {str(out)!r}.")

    rows = []
    for path in tqdm(found, "grading", unit="notebook", disable=None):
        try:
            statuses, note = grade_notebook(folder / path, seconds), ""
        except (InputError, RecursionError):
            statuses, note = {}, "unreadable"
        row = {
            "file": as_text(path.as_posix()),
            "right": list(statuses.values()).count("right"),
            "of": len(statuses),
        }
        row["note"] = note or ("" if statuses else "no exercises")
        rows.append(row | {f"exercise {name}": status for name, status in statuses.items()})
    table = io.StringIO()
    exercises = sorted({key for row in rows for key in row if key.startswith("exercise")})
    writer = csv.DictWriter(table, ["file", "right", "of", "note", *exercises], quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(out, table.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the mark
    return out

"""The text files that users bring: JSON, JSON lines and tables."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .errors import InputError


def read_text(path: Path) -> str:
    try:
        text = path.expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be opened: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 can pass for UTF-8 with zeros between the letters
        raise InputError(f"{str(path)!r} is not UTF-8 text. Save it as UTF-8 (in Excel, as 'CSV UTF-8').")
    return text


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON ({error}). Mend it there.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), repr(str(path)))


def json_rows(path: Path) -> Iterator[dict[str, Any]]:
    """One object on each line, or one list of objects."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        rows = parse_json(text, repr(str(path)))
    else:
        lines = enumerate(text.split("\n"), start=1)
        rows = (parse_json(line, f"Line {n} of {str(path)!r}") for n, line in lines if line.strip())
    for row in rows:
        if not isinstance(row, dict):
            raise InputError(f'{str(path)!r} must hold objects like {{"file_name": ...}}, not {row!r:.60}.')
        yield row


def csv_rows(path: Path, expected: Callable[[str], bool] = lambda name: False) -> Iterator[dict[str, str]]:
    """Rows by their column's name. A title or Excel's sep= above the header is passed over."""
    lines = read_text(path).split("\n")

    def likeness(number: int) -> tuple[bool, bool]:
        names = [name.strip(' "') for name in re.split("[,;\t]", lines[number]) if name.strip(' "')]
        return len(names) > 1 and any(map(expected, names)), len(names) > 1

    start = max(range(min(len(lines), 20)), key=likeness)  # the first line that looks most like a header
    separator = max(",;\t", key=lines[start].count)
    reader = csv.reader(
        io.StringIO("\n".join(lines[start:])), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        names = [name.strip() for name in next(reader, [])]
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise csv.Error(f"two columns are named {twice[0]!r}")
        for cells in reader:
            if any(cells[len(names) :]):
                cure = f"Line {start + 1} must name the columns. Quote any text that holds {separator!r}"
                raise csv.Error(f"it has more cells than line {start + 1}. {cure}")
            if any(cell.strip() for cell in cells):
                yield dict(zip(names, cells + [""] * len(names)))
    except csv.Error as error:
        raise InputError(
            f"Line {start + reader.line_num} of {str(path)!r} cannot be read: {error}."
        ) from None

"""Tables that list the photos: Hugging Face's metadata, ControlNet's prompt.json, any CSV or JSON lines."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..common.errors import InputError, look_up
from ..common.text_files import csv_rows, json_rows, read_json
from .listing import Listing, Record, stem, suffix, tidy
from .splits import side_of

Rows = list[dict[str, Any]]
COLUMNS = {  # the usual names for each role, in order of preference
    "file": ("file_name", "target", "filename", "file", "image", "image_file_name", "image_path", "path"),
    "label": ("label", "class", "category", "labels", "class_name", "species", "breed"),
    "caption": ("text", "caption", "prompt", "captions", "additional_feature"),
    "control": ("source", "conditioning_image", "conditioning_image_file_name", "conditioning_file_name"),
    "split": ("split", "subset", "set"),
}
STANDARD_TABLES = ("metadata.jsonl", "metadata.csv", "prompt.json")


def column_key(name: str) -> str:
    return tidy(name).casefold().replace(" ", "_")


def read_table(files: Listing, table: str) -> Rows:
    path, usual = files.root / table, {name for names in COLUMNS.values() for name in names}
    usual |= {*map(column_key, files.reading.columns.values())}
    if posixpath.basename(table) == "labels.json":  # FiftyOne's
        data = read_json(path)
        names = data.get("classes")
        return [
            {"file": file, "label": names[x] if names and isinstance(x, int) else x}
            for file, x in data["labels"].items()
        ]
    if suffix(table) in (".json", ".jsonl"):
        return list(json_rows(path))
    rows: Rows = list(csv_rows(path, lambda name: column_key(name) in usual))
    if posixpath.basename(table) == "_classes.csv":  # Roboflow's, with a column of 0 or 1 for each class
        return [
            row | {"label": " and ".join(name for name, x in row.items() if x.strip() == "1")} for row in rows
        ]
    return rows


def naming_pictures(files: Listing, table: str, rows: Rows, columns: Iterable[str]) -> list[str]:
    """The columns in which most of the first rows name a picture, each another."""
    found = {
        name: {p for row in rows[:50] for p in files.candidates(row.get(name) or "", table)}
        for name in columns
    }
    return [name for name, paths in found.items() if len(paths) > len(rows[:50]) / 2]


def choose_columns(files: Listing, table: str, rows: Rows) -> dict[str, str]:
    known = {column_key(name): name for row in rows for name in row}
    chosen = {role: next((known[n] for n in usual if n in known), "") for role, usual in COLUMNS.items()}
    if chosen["file"].lower() == "target" and not naming_pictures(files, table, rows, [chosen["file"]]):
        chosen |= {"file": "", "label": chosen["label"] or chosen["file"]}  # Kaggle's word for the label
    if not chosen["file"]:  # such as Kaggle's id. An unnamed column is only a row number.
        others = [name for name in known.values() if name and name not in chosen.values()]
        found = naming_pictures(files, table, rows, others)
        chosen["file"] = found[0] if len(found) == 1 else ""
    if chosen["file"].lower() != "target" and chosen["control"].lower() == "source":
        chosen["control"] = ""  # outside ControlNet's layout, "source" is where a photo came from
    for role, name in files.reading.columns.items():
        look_up(COLUMNS, role, "role for a column")
        chosen[role] = name and look_up(known, column_key(name), f"column of {table}")
    return chosen


def row_record(
    files: Listing, table: str, row: Mapping[str, Any], columns: Mapping[str, str]
) -> Record | None:
    file, label, caption, control, split = (
        "" if (x := row.get(columns[r])) is None or not columns[r] else x for r in COLUMNS
    )
    path, source = files.find(file, table), columns["control"] and files.find(control, table)
    if not path or (columns["control"] and not source):
        return None
    if columns["label"] and not columns["caption"] and not tidy(label):
        files.skipped.append(f"{table} has no label for {file!r}.")
        return None
    captions = tuple(filter(None, map(tidy, caption if isinstance(caption, list) else [caption])))
    return Record(path, tidy(label), captions, source, split=side_of(tidy(split)) or side_of(stem(table)))


def table_records(files: Listing, table: str, sure: bool) -> list[Record]:
    """`sure`: this table must be the one, so a fault in it is an error."""
    try:
        rows = read_table(files, table)
    except (InputError, KeyError, AttributeError):
        head = (files.root / table).read_bytes()[:100_000].replace(b"\0", b"").decode(errors="ignore")
        if sure or any(posixpath.basename(path) in head for path in files.pictures[:200]):
            raise
        return []  # it has nothing to do with the photos
    columns = choose_columns(files, table, rows)
    if not columns["file"] or not any(columns[role] for role in ("label", "caption", "control", "split")):
        names = ", ".join(dict.fromkeys(name for row in rows for name in row)) or "no rows"
        cure = f"Name them with --columns file=NAME,label=NAME. It has: {names}."
        if sure:
            raise InputError(f"{table} needs a column of files and one of labels or captions. {cure}")
        files.notes += [f"{table} is not used. {cure}"] * bool(columns["file"])
        return []
    sides = {name: side_of(name) for name in {tidy(row.get(columns["split"]) or "") for row in rows} if name}
    if (
        columns["split"]
        and any(sides.values())
        and (unclear := sorted(name for name in sides if not sides[name]))
    ):
        raise InputError(
            f"{table} has the split {unclear[0]!r}. Write train, val or test, "
            "or add --columns split= to ignore the column."
        )
    records: dict[tuple[str, str], Record] = {}
    known = len(files.skipped)
    for new in filter(None, (row_record(files, table, row, columns) for row in rows)):
        old = records.get((new.path, new.control), replace(new, captions=()))
        if old.label != new.label:
            raise InputError(
                f"{table} labels {new.path!r} both {old.label!r} and {new.label!r}. Keep one row."
            )
        records[new.path, new.control] = replace(old, captions=(*old.captions, *new.captions))
    if not records:
        if sure:
            raise InputError(f"No row of {table} can be used. {' '.join(files.skipped[:3])}")
        del files.skipped[known:]
    return list(records.values())


def tables(files: Listing) -> list[Record]:
    standard = [path for name in (*STANDARD_TABLES, "_classes.csv") for path in files.named(name)]
    others = [
        p for name in ("*.[ct]sv", "*.jsonl", "labels.json") for p in files.named(name) if p.count("/") <= 1
    ]
    others = [
        path for path in others[:100] if "submission" not in path.lower()
    ]  # Kaggle's has made-up labels
    chosen = [files.inside(files.reading.table)] if files.reading.table else standard or others
    sure = bool(files.reading.table or files.reading.columns or standard)
    used = {table: records for table in chosen if (records := table_records(files, table, sure))}
    named = [path for records in used.values() for path in {record.path for record in records}]
    if len({*named}) < len(named) or (sure and not used):
        raise InputError(f"Choose one table with --table. Found: {', '.join(used) or 'none'}.")
    files.roles |= dict.fromkeys(used, "table")
    return [record for records in used.values() for record in records]

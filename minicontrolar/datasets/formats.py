"""How people lay out a data set. Each reader returns no records if the folder is not of its kind."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..errors import InputError, look_up
from ..text_files import read_json, read_rows, read_text
from .listing import Listing, Record, split_of, stem, tidy

COLUMNS = {  # the usual names for each role, in order of preference
    "file": ("file_name", "target", "filename", "file", "image", "image_file_name", "image_path", "path"),
    "label": ("label", "class", "category"),
    "caption": ("text", "caption", "prompt", "captions", "additional_feature"),
    "control": ("source", "conditioning_image", "conditioning_image_file_name", "conditioning_file_name"),
}
MASK_FOLDERS = ("annotations", "masks", "labels")
STANDARD_TABLES = ("metadata.jsonl", "metadata.csv", "prompt.json")


def class_folder(path: str) -> str:
    """The first folder on the way that is not a split."""
    return next((tidy(name) for name in path.split("/")[:-1] if not split_of(f"{name}/")), "")


def folders(files: Listing) -> list[Record]:
    """Photos in one folder, or in one subfolder for each class."""
    splits = {split_of(path) for path in files.pictures if "/" in path}
    if "" in splits or "train" not in splits:  # so "train" beside "bus" and "car" is a class
        return [Record(path, tidy(path.partition("/")[0]) * ("/" in path)) for path in files.pictures]
    return [Record(path, class_folder(path)) for path in files.pictures]


def column_key(name: str) -> str:
    return tidy(name).casefold().replace(" ", "_")


def choose_columns(names: Iterable[str], given: Mapping[str, str], table: str) -> dict[str, str]:
    known = {column_key(name): name for name in names}
    chosen = {role: next((known[n] for n in usual if n in known), "") for role, usual in COLUMNS.items()}
    if chosen["file"].lower() != "target" and chosen["control"].lower() == "source":
        chosen["control"] = ""  # outside ControlNet's layout, "source" is where a photo came from
    for role, name in given.items():
        look_up(COLUMNS, role, "role for a column")
        chosen[role] = name and look_up(known, column_key(name), f"column of {table}")
    return chosen


def table_records(files: Listing, table: str, sure: bool) -> list[Record]:
    rows = list(read_rows(files.root / table))
    names = dict.fromkeys(name for row in rows for name in row)
    columns = choose_columns(names, files.reading.columns, table)
    if not columns["file"] or not any(columns[role] for role in ("label", "caption", "control")):
        cure = f"Name them with --columns file=NAME,label=NAME. It has: {', '.join(names) or 'no rows'}."
        if sure:
            raise InputError(f"{table} needs a column of files and one of labels or captions. {cure}")
        files.notes.append(f"{table} is not used. {cure}")
        return []
    records: dict[tuple[str, str], Record] = {}
    for row in rows:
        file, label, caption, control = (
            "" if (x := row.get(columns[role])) is None else x for role in COLUMNS
        )
        path, source = files.find(file, table), columns["control"] and files.find(control, table)
        if not path or (columns["control"] and not source):
            continue
        if columns["label"] and not columns["caption"] and not tidy(label):
            files.skipped.append(f"{table} has no label for {file!r}.")
            continue
        record = records.get((path, source), Record(path, tidy(label), control=source))
        if record.label != tidy(label):
            raise InputError(f"{table} labels {file!r} both {record.label!r} and {label!r}. Keep one row.")
        captions = [tidy(text) for text in (caption if isinstance(caption, list) else [caption])]
        records[path, source] = replace(record, captions=(*record.captions, *filter(None, captions)))
    if sure and not records:
        raise InputError(f"No row of {table} can be used. {' '.join(files.skipped[:3])}")
    return list(records.values())


def tables(files: Listing) -> list[Record]:
    """Hugging Face's metadata files, ControlNet's prompt.json, or any table of files and their prompts."""
    standard = [path for name in STANDARD_TABLES for path in files.named(name)]
    others = [path for path in files.named("*.[ct]sv") if "/" not in path]
    chosen = [files.inside(files.reading.table)] if files.reading.table else standard or others
    sure = bool(files.reading.table or files.reading.columns or standard)
    used = {table: records for table in chosen if (records := table_records(files, table, sure))}
    if len({posixpath.dirname(table) for table in used}) < len(used) or (sure and not used):
        raise InputError(f"Choose one table with --table. Found: {', '.join(used) or 'none'}.")
    records = [record for part in used.values() for record in part]
    named = {path for record in records for path in (record.path, record.control)}
    if used and (count := sum(path not in named for path in files.pictures)):
        files.notes.append(f"{count} pictures have no usable row in {', '.join(used)}, and are left out.")
    return records


def label_maps(files: Listing) -> list[Record]:
    """ADE20K's layout: images/PATH.jpg beside annotations/PATH.png, whose pixels are labels."""
    parts = [(path, *path.partition("/")[::2]) for path in files.pictures]
    masks = {posixpath.splitext(rest)[0]: path for path, top, rest in parts if top.lower() in MASK_FOLDERS}
    photos = {path: posixpath.splitext(rest)[0] for path, top, rest in parts if top.lower() == "images"}
    if not masks.keys() & photos.values():
        return []
    for table in files.named("objectinfo150.txt"):
        rows = [line.split("\t") for line in read_text(files.root / table).strip().split("\n")[1:]]
        files.mask_names = ["", *(tidy(row[-1].split(",")[0]) for row in rows)]
    files.skipped += [f"{path!r} has no label map." for path, name in photos.items() if name not in masks]
    return [Record(path, mask=masks[name]) for path, name in photos.items() if name in masks]


def corners(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    x, y, width, height = map(float, (x, y, width, height))
    if not math.isfinite(x + y + width + height):
        raise ValueError(f"a box is {[x, y, width, height]}")
    return x, y, x + width, y + height


def coco(files: Listing) -> list[Record]:
    """COCO's instances_*.json and captions_*.json, alone or together."""
    patterns = ("instances*.json", "captions*.json", "*.coco.json")
    found: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    labels = {"": 0}
    for table in (path for pattern in patterns for path in files.named(pattern)):
        data, split = read_json(files.root / table), stem(table).partition("_")[2]
        names = {category["id"]: tidy(category["name"]) for category in data.get("categories", [])}
        for name in names.values():  # COCO's own numbers have gaps
            labels.setdefault(name, len(labels))
        entries = {}
        for image in data["images"]:
            if path := files.find(image["file_name"], table, prefer=split):
                entries[image["id"]] = found[path]
                found[path]["size"] = int(image["width"]), int(image["height"])
        for note in data["annotations"]:
            if (entry := entries.get(note["image_id"])) is None:
                continue
            if "caption" in note:
                entry["captions"].append(tidy(note["caption"]))
                continue
            name = names[note["category_id"]]
            if not note.get("iscrowd"):
                entry["layout"].append((name, corners(*note["bbox"])))
            if note.get("segmentation"):
                entry["mask"].append((labels[name], note["segmentation"]))
    files.mask_names = list(labels) if any("mask" in entry for entry in found.values()) else []
    return [Record(path, **entry) for path, entry in sorted(found.items())]


def visual_genome(files: Listing) -> list[Record]:
    """Visual Genome's relationships.json, with pictures named by their image_id."""
    records = []
    for table in files.named("relationships*.json")[:1]:
        for image in read_json(files.root / table):
            path, graph = files.find(image["image_id"], table), []
            things: dict[object, tuple[str, Any]] = {}  # by object_id: its name, as in "man #2", and its box
            for link in image["relationships"]:
                for thing in (link["subject"], link["object"]):
                    name = tidy(thing.get("name") or (thing.get("names") or ["object"])[0]).lower()
                    earlier = sum(other.partition(" #")[0] == name for other, _ in things.values())
                    box = corners(*(thing[key] for key in "xywh"))
                    things.setdefault(thing["object_id"], (name + f" #{earlier + 1}" * bool(earlier), box))
                first, second = (things[link[side]["object_id"]][0] for side in ("subject", "object"))
                graph.append((first, tidy(link["predicate"]).lower(), second))
            graph = list(dict.fromkeys(link for link in graph if link[1] and link[0] != link[2]))
            caption = ", ".join(" ".join(part.partition(" #")[0] for part in link) for link in graph)
            records += (
                [Record(path, "", [caption], layout=list(things.values()), graph=graph)] if path else []
            )
        if not records:
            raise InputError(f"No picture of {table} is in the folder. Add them, each named like 1.jpg.")
    return records


FORMATS: dict[str, Callable[[Listing], list[Record]]] = {
    "coco": coco,
    "visual-genome": visual_genome,
    "label-maps": label_maps,
    "table": tables,
    "folders": folders,
}


def read_records(files: Listing) -> tuple[str, list[Record]]:
    """The first format that fits, and its records."""
    asked = files.reading.format or ("table" if files.reading.table or files.reading.columns else "")
    for name, reader in ({asked: look_up(FORMATS, asked, "format")} if asked else FORMATS).items():
        try:
            if records := reader(files):
                return name, records
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"The annotations in {str(files.root)!r} are not in the {name} format "
                f"({type(error).__name__}: {error}). Mend them, or choose another --format."
            ) from None
    return asked or "folders", []

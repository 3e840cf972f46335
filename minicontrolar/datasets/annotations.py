"""Boxes, outlines and relations in JSON: COCO's format and Visual Genome's."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

from ..common.errors import InputError
from ..common.text_files import read_json
from .listing import Listing, Record, stem, tidy
from .splits import side_of


def corners(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    x, y, width, height = map(float, (x, y, width, height))
    if not math.isfinite(x + y + width + height):
        raise ValueError(f"a box is {[x, y, width, height]}")
    return x, y, x + width, y + height


def is_coco(files: Listing, path: str) -> bool:
    with suppress(InputError):
        data = read_json(files.root / path)
        return isinstance(data, dict) and all(
            isinstance(data.get(key), list) for key in ("images", "annotations")
        )
    return False


def coco(files: Listing) -> list[Record]:
    """COCO's instances_*.json and captions_*.json, alone or together, or any JSON file with their content."""
    patterns = ("instances*.json", "captions*.json", "*.coco.json")
    found: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    labels = {"": 0}
    named = [path for pattern in patterns for path in files.named(pattern)]
    largest = sorted(files.named("*.json"), key=files.size)[-20:]  # some tools write one for each picture
    for table in named or [path for path in sorted(largest) if is_coco(files, path)]:
        data, files.roles[table] = read_json(files.root / table), "annotations"
        names = {str(category["id"]): tidy(category["name"]) for category in data.get("categories", [])}
        for name in names.values():  # COCO's own numbers have gaps
            labels.setdefault(name, len(labels))
        entries = {}
        for image in data["images"]:
            if path := files.find(image["file_name"], table):
                entries[str(image["id"])] = found[path]  # tools mix "7" and 7
                found[path]["split"] = side_of(stem(table))
                found[path]["size"] = int(image["width"]), int(image["height"])
        for note in data["annotations"]:
            if (entry := entries.get(str(note["image_id"]))) is None:
                continue
            if "caption" in note:
                entry["captions"].append(tidy(note["caption"]))
                continue
            name = names[str(note["category_id"])]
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
        files.roles[table] = "annotations"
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

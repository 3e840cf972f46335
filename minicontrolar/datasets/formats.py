"""How people lay out a data set. Each reader returns no records if the folder is not of its kind."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..common.errors import InputError, look_up
from ..common.images import read_image
from ..common.text_files import read_text
from .annotations import coco, visual_genome
from .listing import Listing, Record, suffix, tidy
from .splits import HELD_OUT, SPLIT_NAME, side_at, split_depth
from .tables import tables

MASK_NAMES = r"annotations?|masks?|labels?|seg|segmentations?|segmentationclass|gt|ground_?truth|trimaps"
MAP_NAMES = r"source|conditioning(?:_images)?|edges|sketches|canny"
PHOTO_NAMES = r"(?:jpeg)?images?|imgs?|photos?|target|rgb"


def class_names(files: Listing, paths: Sequence[str]) -> dict[str, str]:
    """By path, the first folder that is no split and no wrapper. Pictures outside a split are left out."""
    depth, folders = split_depth(paths), {}
    for path in paths:
        parts = path.split("/")[:-1]
        if depth is not None and len(parts) > depth:
            if not (found := SPLIT_NAME.fullmatch(parts[depth])):
                files.unused[path] = "it is outside the folders of the split"
                continue
            doubled = parts[depth + 1 : -1][:1] == [parts[depth]]  # as unzipping gives: test/test/cat
            parts[depth : depth + 1 + doubled] = filter(None, [found[2]])
        folders[path] = parts
    wrapper = len(os.path.commonprefix(list(folders.values())))
    inner = Counter(parts[wrapper] for parts in folders.values() if len(parts) > wrapper)
    # One folder for each photo is no list of classes.
    wrapped = bool(depth) or (len(inner) > 1 and inner.total() == len(folders) >= 3 * len(inner))
    names = {
        path: tidy("".join(parts[wrapper * (wrapped and bool(inner)) :][:1]))
        for path, parts in folders.items()
    }
    unlabelled = {path for path, name in names.items() if not name and side_at(path, depth) == HELD_OUT}
    if len({*names.values()} - {""}) > 1:
        files.unused |= dict.fromkeys(unlabelled, "it is a test picture with no class")
    return {path: name for path, name in names.items() if path not in files.unused}


def with_caption_files(files: Listing, records: list[Record]) -> list[Record]:
    """A picture's caption may lie beside it, in a .txt or .caption file of the same name."""
    texts = {
        posixpath.splitext(path)[0]: path for path in files.paths if suffix(path) in (".txt", ".caption")
    }
    for i, record in enumerate(records):
        if path := texts.get(posixpath.splitext(record.path)[0]) or texts.get(record.path):
            text = read_text(files.root / path)
            if any(letter.isalpha() for letter in text):  # YOLO's boxes have the same names
                files.roles[path] = "caption"
                label = re.sub(r"^\d+_", "", record.label)  # kohya's count of repeats
                records[i] = replace(record, label=label, captions=(tidy(text),))
    return records


def folders(files: Listing) -> list[Record]:
    """Photos in one folder, or in one subfolder for each class."""
    if not files.reading.format and (twins := unnamed_maps(files)):
        raise InputError(
            f"{next(iter(twins.values()))!r} and its neighbours look like maps of the other photos. "
            "Add --format label-maps if they are masks, --format pairs if they are edges or depth, "
            "or --format folders if they are a class of photos."
        )
    return with_caption_files(files, [Record(*entry) for entry in class_names(files, files.pictures).items()])


def flatness(files: Listing, paths: Sequence[str]) -> float:
    """The share of pixels that equal their neighbour: near 1 for a map, and low for a photo."""
    shares = [0.0]
    for path in paths[:: max(1, len(paths) // 5)][:5]:
        with suppress(InputError):
            pixels = np.asarray(read_image(files.root / path), np.int16)
            shares.append((np.abs(np.diff(pixels, axis=1)).max(2) <= (suffix(path) != ".png")).mean())
    return float(np.median(shares[1:] or shares))


def named_maps(files: Listing, names: str) -> dict[str, str]:
    """Each photo's map, where `names` marks a map's folder or ends its name, and the rest agrees."""

    def key(path: str, own: str) -> str:
        bare = re.sub(f"(?i)(?<![^/])(?:{own})/", "", posixpath.splitext(path)[0])
        return re.sub(f"(?i)[-_.](?:{own})$", "", bare)

    maps = {
        key(path, f"{names}|{PHOTO_NAMES}"): path
        for path in files.pictures
        if key(path, names) != key(path, "/")
    }
    taken = {*maps.values()}
    photos = {path: key(path, PHOTO_NAMES) for path in files.pictures if path not in taken}
    found = {path: maps[name] for path, name in photos.items() if name in maps}
    return found if len(found) >= len(maps) / 2 else {}


def unnamed_maps(files: Listing) -> dict[str, str]:
    """Each photo's map, where two folders hold the same names and only one of them looks like maps."""
    for depth in range(2):
        sides: dict[str, dict[str, str]] = {}
        for path in files.pictures:
            if len(parts := posixpath.splitext(path)[0].split("/")) > depth + 1:
                sides.setdefault(parts.pop(depth), {})["/".join(parts)] = path
        if len(sides) == 2 and len(shared := sorted(set.intersection(*map(set, sides.values())))) > 0.4 * len(
            files.pictures
        ):
            (low, photos), (high, maps) = sorted(
                ((flatness(files, [side[k] for k in shared]), side) for side in sides.values()),
                key=lambda x: x[0],
            )
            if high > 0.8 and (low < 0.5 or files.reading.format):
                return {photos[name]: maps[name] for name in shared}
    return {}


def paired(files: Listing, names: str, format: str) -> dict[str, str]:
    found = named_maps(files, names)
    if files.reading.format == format:
        found = found or unnamed_maps(files)
    elif found and flatness(files, list(found.values())) < 0.5:  # such as a class of photos of masks
        return {}
    homes = {posixpath.dirname(path) for path in found}
    lacking = {*files.pictures} - {*found} - {*found.values()}
    files.skipped += [f"{path!r} has no map." for path in sorted(lacking) if posixpath.dirname(path) in homes]
    return found


def label_maps(files: Listing) -> list[Record]:
    """Photos beside masks, as in ADE20K, VOC and most tools' exports."""
    found = paired(files, MASK_NAMES, "label-maps")
    for table in files.named("objectinfo150.txt") if found else ():
        rows = [line.split("\t") for line in read_text(files.root / table).strip().split("\n")[1:]]
        files.mask_names, files.roles[table] = ["", *(tidy(row[-1].split(",")[0]) for row in rows)], "table"
    return with_caption_files(files, [Record(path, mask=mask) for path, mask in found.items()])


def pairs(files: Listing) -> list[Record]:
    """Photos beside ready-made control maps, with no table."""
    found = paired(files, MAP_NAMES, "pairs")
    return with_caption_files(files, [Record(path, control=control) for path, control in found.items()])


FORMATS: dict[str, Callable[[Listing], list[Record]]] = {
    "coco": coco,
    "visual-genome": visual_genome,
    "label-maps": label_maps,
    "table": tables,
    "pairs": pairs,
    "folders": folders,
}


def one_spelling(files: Listing, records: list[Record]) -> list[Record]:
    """Classes that differ only in case are one class, spelled as most of its photos have it."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(record.label for record in records).most_common():
        if (usual := spellings.setdefault(label.casefold(), label)) != label:
            files.notes.append(f"{label!r} and {usual!r} are read as one class.")
    return [
        record
        if (label := spellings[record.label.casefold()]) == record.label
        else replace(record, label=label)
        for record in records
    ]


def read_records(files: Listing) -> tuple[str, list[Record]]:
    """The first format that fits, and its records."""
    asked = files.reading.format or ("table" if files.reading.table or files.reading.columns else "")
    for name, reader in ({asked: look_up(FORMATS, asked, "format")} if asked else FORMATS).items():
        try:
            if records := reader(files):
                return name, one_spelling(files, records)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"The annotations in {str(files.root)!r} are not in the {name} format "
                f"({type(error).__name__}: {error}). Mend them, or choose another --format."
            ) from None
    return asked or "folders", []

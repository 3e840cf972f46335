"""A folder of photos as a data set, whichever of the formats it is in."""

import hashlib
import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from ..controls import UNLABELLED, extract_control, read_control
from ..errors import InputError, look_up
from ..images import Size, flatten, open_image, resize
from ..layouts import Box, Graph, Layout, plain_name
from ..prompts import split_words
from .base import Dataset, Example
from .formats import read_records
from .label_maps import label_boxes, paint_segments
from .listing import Listing, Reading, split_of, stem, tidy
from .shelf import Shelf

HELD_OUT_SHARE = 0.1
CHECKED = 2000  # photos that are decoded at the start. The others are when training first draws them.
MOST_WORDS, LONGEST_CAPTION, MOST_OBJECTS, MOST_RELATIONS = 4000, 40, 200, 50


def lottery(path: str) -> float:
    """A number in [0, 1) fixed by the file's name, so adding photos moves none in or out of training."""
    name = unicodedata.normalize("NFC", stem(path)).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(name).digest()[:6]) / 2**48


def commonest(names: Iterable[str], count: int) -> list[str]:
    return sorted(name for name, _ in Counter(names).most_common(count))


@dataclass(frozen=True)
class Photo(Example):
    data: "Photos"
    index: int
    window: Box  # the part of the photo that it shows, as fractions
    mirrored: bool

    def control(self, kind: str) -> Image.Image:
        whole = self.data.given_map(self.index, kind)
        if whole is None:
            return super().control(kind)
        part = whole.crop((np.array(self.window) * (2 * whole.size)).round().tolist())
        return read_control(ImageOps.mirror(part) if self.mirrored else part, kind, self.image.size)

    def layout(self) -> Layout:
        record, origin, found = self.data.records[self.index], np.array(self.window[:2]), []
        if record.mask and not record.layout:
            return [(self.data.mask_names[label], box) for label, box in label_boxes(self.control("seg"))]
        for name, box in record.layout:
            inside = np.reshape(box, (2, 2)) / self.data.annotated_size(self.index) - origin
            x0, y0, x1, y1 = (inside / (self.window[2:] - origin)).clip(0, 1).ravel().tolist()
            if min(x1 - x0, y1 - y0) > 0.02:
                found.append((name, (1 - x1, y0, 1 - x0, y1) if self.mirrored else (x0, y0, x1, y1)))
        return found

    def graph(self, rng: np.random.Generator | None = None) -> Graph:
        seen = dict(self.layout())
        return [link for link in self.data.records[self.index].graph if {link[0], link[2]} <= seen.keys()]


class Photos(Dataset):
    skipped: list[str]

    def __init__(self, root: Path, reading: Reading | None = None, short_side: int = 160) -> None:
        self.root, self.reading, self.short_side = root, reading or Reading(), short_side
        self.shelf, self.sizes = Shelf(), dict[int, Size]()
        self.checked, self.broken = set[int](), set[int]()
        files, own_name = Listing(root, self.reading), tidy(root.resolve().name)
        self.format, records = read_records(files)
        self.skipped, self.notes = list(dict.fromkeys(files.skipped)), files.notes
        for name in self.reading.leave_out:
            look_up(dict.fromkeys(record.label for record in records), tidy(name), "class to leave out")
        self.records = [r for r in records if r.label not in map(tidy, self.reading.leave_out)]
        self.paired, self.masked = any(r.control for r in self.records), any(r.mask for r in self.records)

        tickets = [lottery(record.path) for record in self.records]
        ranked = sorted(range(len(tickets)), key=tickets.__getitem__)
        # Decoders let other threads run. Those could leave the warning filters changed, so we restore them.
        with warnings.catch_warnings(), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            checks, total = pool.map(self.check, ranked[:CHECKED]), len(ranked[:CHECKED])
            highest_labels = list(tqdm(checks, "reading", total, delay=2, leave=False, disable=None))
        self.skipped.sort()
        ranked = [index for index in ranked if index not in self.broken]
        if len(ranked) < 2:
            raise InputError(
                f"{str(root)!r} holds {len(ranked)} readable pictures, and at least 2 are needed. "
                + " ".join(["Put photos in it, or in one subfolder for each class.", *self.skipped[:3]])
            )
        paths = {index: self.records[index].path for index in ranked}
        if {split_of(path) for path in paths.values() if "/" in path} == {"train", "held out"}:
            self.held_out = [index for index in ranked if split_of(paths[index]) == "held out"]
            self.train = [index for index in ranked if split_of(paths[index]) != "held out"]
        else:  # scoring needs two
            least = 2 if len(ranked) >= 4 else 1
            count = np.clip(sum(tickets[i] < HELD_OUT_SHARE for i in ranked), least, len(ranked) - least)
            self.held_out, self.train = ranked[:count], ranked[count:]

        self.names = [record.label or own_name for record in self.records]
        self.classes = sorted({self.names[index] for index in ranked})
        self.captioned = any(self.records[index].captions for index in self.train)
        labels = max(len(files.mask_names), 1 + max(highest_labels))
        self.seg_labels = min(UNLABELLED, labels) if self.masked else 0
        self.mask_names = [*files.mask_names, *(f"label {n}" for n in range(len(files.mask_names), 255))]
        self.fingerprint = self.digest(sorted(ranked))

    def summary(self) -> str:
        classes = f"Classes: {', '.join(self.classes[:30])}{', ...' * (len(self.classes) > 30)}."
        prompts = f"Captions with {len(self.words[0]):,} words." if self.captioned else classes
        maps = " Its ready-made maps are read as edges, unless --kind names another control." * self.paired
        return f"Format: {self.format}. {super().summary()} {prompts}{maps}"

    def digest(self, indices: Iterable[int]) -> str:
        digest = hashlib.sha256(b"whole" * self.reading.whole + self.reading.depth_model.encode())
        for record in (self.records[index] for index in indices):
            size = os.path.getsize(path) if os.path.exists(path := self.root / record.path) else 0
            digest.update(
                os.fsencode(f"{record.path} {size}") + ascii(record).encode() * (self.format != "folders")
            )
        return digest.hexdigest()[:16]

    def check(self, index: int) -> int:
        """Decode a photo and its maps, and return its highest label. A failure goes into `skipped`."""
        self.checked.add(index)
        try:
            self.photo(index)
            if self.records[index].control:
                open_image(self.root / self.records[index].control)
            labels = np.asarray(self.given_map(index, "seg") if self.records[index].mask else 0)
            return int(labels[labels != UNLABELLED].max(initial=0))
        except InputError as error:
            self.broken.add(index)
            self.skipped.append(str(error))
            return 0

    def photo(self, index: int) -> Image.Image:
        def decode() -> Image.Image:
            record = self.records[index]
            measure = bool(record.layout) and not record.size  # boxes count the pixels of the whole photo
            photo = flatten(open_image(self.root / record.path, None if measure else 2 * self.short_side))
            self.sizes |= {index: photo.size} if measure else {}
            return (
                ImageOps.cover(photo, (self.short_side,) * 2) if min(photo.size) > self.short_side else photo
            )

        return self.shelf.get(index, decode)

    def annotated_size(self, index: int) -> Size:
        return self.records[index].size or self.sizes[index]

    def given_map(self, index: int, kind: str) -> Image.Image | None:
        """The whole photo's map, if it comes from a file or a network and not from a filter."""
        record = self.records[index]

        def make() -> Image.Image:
            photo = self.photo(index)
            source: Any = record.mask if kind == "seg" else record.control
            if kind == "depth" and not source:
                return extract_control(photo, kind, model=self.reading.depth_model)
            if source and isinstance(source, str):
                return read_control(self.root / source, kind, photo.size)
            return read_control(paint_segments(source or [], record.size or photo.size), kind, photo.size)

        if kind == "seg" and not self.masked:
            raise InputError("These photos have no label maps. Add them as ADE20K or COCO do, or drop 'seg'.")
        if not (record.control or kind in ("seg", "depth")):
            return None
        found = self.shelf.get((index, kind), make)
        if kind == "seg" and self.seg_labels:  # a label that none of the checked photos had
            return found.point(lambda label: label if label < self.seg_labels else UNLABELLED)
        return found

    @cached_property
    def words(self) -> tuple[list[str], int]:
        texts = [split_words(text) for i in self.train for text in self.records[i].captions]
        longest = min(LONGEST_CAPTION, max(1, *map(len, texts)))
        return commonest((word for text in texts for word in text), MOST_WORDS), longest

    def vocabulary(self) -> tuple[list[str], int]:
        return self.words if self.captioned else super().vocabulary()

    def things(self) -> tuple[list[str], list[str]]:
        records = [self.records[index] for index in self.train]
        objects = commonest((plain_name(name) for r in records for name, _ in r.layout), MOST_OBJECTS)
        relations = commonest((link[1] for r in records for link in r.graph), MOST_RELATIONS)
        return objects or self.mask_names[1 : self.seg_labels] or self.classes, relations

    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        if index not in self.checked:
            self.check(index)
        if index in self.broken:  # found late, so another photo of its side of the split stands in
            side = self.held_out if index in self.held_out else self.train
            if (other := next((i for i in side if i not in self.broken), None)) is None:
                raise InputError(f"None of the photos can be read any more. {self.skipped[-1]}")
            return self.example(other, size, rng)
        record, photo = self.records[index], self.photo(index)
        width, height = photo.size
        zoom, x, y, mirror = (1, 0.5, 0.5, 0) if rng is None else rng.uniform([0.7, 0, 0, 0], 1)
        scale = zoom * min(width / size[0], height / size[1])
        w, h = (
            photo.size if self.reading.whole else (min(width, scale * size[0]), min(height, scale * size[1]))
        )
        left, top = x * (width - w), y * (height - h)
        right, bottom = min(width, left + w), min(height, top + h)
        image = resize(photo, size, (left, top, right, bottom))
        texts = record.captions or ["" if self.captioned else self.names[index]]
        caption = texts[int(rng.integers(len(texts))) if rng else 0]
        mirrored = mirror > 0.5 and not {"left", "right"} & {*split_words(caption)}
        window = left / width, top / height, right / width, bottom / height
        label = self.classes.index(self.names[index])
        return Photo(
            ImageOps.mirror(image) if mirrored else image, label, caption, self, index, window, mirrored
        )

"""A folder of photos as a data set, whichever of the formats it is in."""

import hashlib
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from tqdm import tqdm

from ..common.errors import InputError, look_up
from ..common.images import Size, flatten, open_image, resize
from ..common.layouts import Box, Graph, Layout, plain_name
from ..common.prompts import split_words
from ..controls import UNLABELLED, extract_control, read_control
from ..controls.palettes import find_palette, to_labels
from .base import Dataset, Example
from .formats import read_records
from .label_maps import TURNS, label_boxes, paint_segments, turned, zero_is_an_object
from .listing import Listing, Reading, suffix, tidy
from .parquet import unpack
from .shelf import Shelf
from .splits import copies, divide, tickets

CHECKED = 2000  # photos that are decoded at the start. The others are when training first draws them.
SHORT_SIDE = 160  # of the copy of a photo that small pictures are cut from
MOST_WORDS, LONGEST_CAPTION, MOST_OBJECTS, MOST_RELATIONS = 4000, 40, 200, 50


def side_for(size: Size) -> int:
    """The short side of a copy with enough detail for `size`. It doubles, so that there are few copies."""
    return SHORT_SIDE << ((max(size) - 1) // SHORT_SIDE).bit_length()


def commonest(names: Iterable[str], count: int) -> list[str]:
    return sorted(name for name, _ in Counter(names).most_common(count))


@dataclass(frozen=True)
class Photo(Example):
    data: "Photos"
    index: int
    window: Box  # the part of the photo that it shows, as fractions
    mirrored: bool

    def control(self, kind: str) -> Image.Image:
        whole = None if kind == "colour" else self.data.given_map(self.index, kind, side_for(self.image.size))
        if whole is None:
            return super().control(kind)
        part = whole.crop((np.array(self.window) * (2 * whole.size)).round().tolist())
        return read_control(ImageOps.mirror(part) if self.mirrored else part, kind, self.image.size)

    def layout(self) -> Layout:
        record, origin, found = self.data.records[self.index], np.array(self.window[:2]), []
        if record.mask and not record.layout:
            boxes = label_boxes(self.control("seg"), self.data.first_object)
            return [(self.data.mask_names[label], box) for label, box in boxes]
        for name, box in self.data.boxes(self.index):
            inside = np.reshape(box, (2, 2)) - origin
            x0, y0, x1, y1 = (inside / (self.window[2:] - origin)).clip(0, 1).ravel().tolist()
            if min(x1 - x0, y1 - y0) > 0.02:
                found.append((name, (1 - x1, y0, 1 - x0, y1) if self.mirrored else (x0, y0, x1, y1)))
        return found

    def graph(self, rng: np.random.Generator | None = None) -> Graph:
        seen = dict(self.layout())
        return [link for link in self.data.records[self.index].graph if {link[0], link[2]} <= seen.keys()]


class Photos(Dataset):
    def __init__(self, root: Path, reading: Reading | None = None, device: str | None = None) -> None:
        self.root, self.reading, self.device = root, reading or Reading(), device
        self.shelf, self.sizes = Shelf(), dict[int, Size]()
        self.needs_network = bool(self.reading.depth_model)
        self.checked, self.broken = set[int](), set[int]()
        self.files = files = self.list_files()
        self.format, records = read_records(files)
        self.skipped, self.notes = list(dict.fromkeys(files.skipped)), files.notes
        for name in self.reading.leave_out:
            look_up(dict.fromkeys(record.label for record in records), tidy(name), "class to leave out")
        left_out = {
            r.path: "its class is left out" for r in records if r.label in map(tidy, self.reading.leave_out)
        }
        files.unused |= left_out
        self.records = [record for record in records if record.path not in left_out]
        self.paired, self.masked = any(r.control for r in self.records), any(r.mask for r in self.records)

        drawn = tickets(self.records)
        ranked = sorted(range(len(drawn)), key=drawn.__getitem__)
        self.check_first(ranked[:CHECKED])
        ranked = [index for index in ranked if index not in self.broken]
        if len(ranked) < 2:
            raise InputError(
                f"{str(root)!r} holds {len(ranked)} readable pictures, and at least 2 are needed. "
                + " ".join(["Put photos in it, or in one subfolder for each class.", *self.skipped[:3]])
            )
        self.groups = copies(files, self.records, ranked)
        held_out = divide(files, self.records, self.groups, drawn)
        self.train, self.held_out = ([i for i in ranked if (i in held_out) == side] for side in (False, True))

        own_name = tidy(root.resolve().name)
        self.names = [record.label or own_name for record in self.records]
        self.classes = sorted({self.names[index] for index in ranked})
        self.captioned = any(self.records[index].captions for index in self.train)
        self.mask_names = [*files.mask_names, *(f"label {n}" for n in range(len(files.mask_names), 255))]
        self.fingerprint = self.digest(sorted(ranked))

    def list_files(self) -> Listing:
        files = Listing(self.root, self.reading)
        if tables := [
            path for path in files.paths if suffix(path) == ".parquet" and len(files.pictures) < 10
        ]:
            self.unpacked = tempfile.TemporaryDirectory()
            unpack(files, tables, Path(self.unpacked.name))
            return Listing(Path(self.unpacked.name), self.reading)
        return files

    def check_first(self, indices: list[int]) -> None:
        """Decode these photos now, and learn from their masks how labels are written."""
        masks = [mask for i in indices if (mask := self.records[i].mask) and isinstance(mask, str)]
        self.palette = find_palette(self.opened(masks[:50])) and find_palette(self.opened(masks))
        if len(self.palette) == 1:
            raise InputError(
                f"All masks, such as {masks[0]!r}, have one colour. Save labels as PNG, not JPEG."
            )
        # Decoders let other threads run. Those could leave the warning filters changed, so we restore them.
        with warnings.catch_warnings(), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            highest = list(
                tqdm(
                    pool.map(self.check, indices), "reading", len(indices), delay=2, leave=False, disable=None
                )
            )
        self.skipped.sort()
        labels = max(len(self.files.mask_names), len(self.palette), 1 + max(highest, default=0))
        self.seg_labels = min(UNLABELLED, labels) if self.masked else 0
        good = [i for i in indices[:200] if masks and not self.palette and i not in self.broken]
        self.first_object = 0 if good and zero_is_an_object([self.given_map(i, "seg") for i in good]) else 1

    def opened(self, masks: Iterable[str]) -> Iterator[Image.Image]:
        for path in masks:
            with suppress(InputError):  # `check` reports it
                mask = open_image(self.files.root / path)
                mask.info["lossy"] = suffix(path) in (".jpg", ".jpeg")
                yield mask

    def summary(self) -> str:
        classes = f"Classes: {', '.join(self.classes[:30])}{', ...' * (len(self.classes) > 30)}."
        prompts = f"Captions with {len(self.words[0]):,} words." if self.captioned else classes
        maps = " Its ready-made maps are read as edges, unless --kind names another control." * self.paired
        masks = f" Masks with {self.seg_labels} labels." * self.masked
        return f"Format: {self.format}. {super().summary()} {prompts}{maps}{masks}"

    def digest(self, indices: Iterable[int]) -> str:
        digest = hashlib.sha256(b"whole" * self.reading.whole + self.reading.depth_model.encode())
        for record in (self.records[index] for index in indices):
            size = self.files.size(record.path)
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
                open_image(self.files.root / self.records[index].control)
            labels = np.asarray(self.given_map(index, "seg") if self.records[index].mask else 0)
            return int(labels[labels != UNLABELLED].max(initial=0))
        except InputError as error:
            self.broken.add(index)
            message, path = str(error), self.records[index].path
            self.skipped.append(message if str(self.files.root) in message else f"{path!r}: {message}")
            return 0

    def photo(self, index: int, side: int = SHORT_SIDE) -> Image.Image:
        def decode() -> Image.Image:
            record = self.records[index]
            measure = bool(record.layout) and not record.size  # boxes count the pixels of the whole photo
            photo = flatten(open_image(self.files.root / record.path, None if measure else 2 * side))
            self.sizes |= {index: photo.size} if measure else {}
            return ImageOps.cover(photo, (side, side)) if min(photo.size) > side else photo

        return self.shelf.get((index, side), decode)

    def turn(self, index: int, annotated: Size) -> int:
        """The photo's EXIF orientation, if what was annotated is its stored pixels, on their side."""
        width, height = self.photo(index).size
        if (width - height) * (annotated[0] - annotated[1]) >= 0:
            return 0
        with Image.open(self.files.root / self.records[index].path) as stored:
            orientation = stored.getexif().get(ExifTags.Base.Orientation, 0)
        return orientation if orientation in TURNS else 0

    def boxes(self, index: int) -> Layout:
        """As fractions of the upright photo."""
        if not (record := self.records[index]).layout:
            return []
        size = record.size or self.sizes[index]
        turn = self.turn(index, size)
        boxes = [(name, tuple(np.divide(box, 2 * size).tolist())) for name, box in record.layout]
        return [(name, turned(box, turn) if turn else box) for name, box in boxes]

    def given_map(self, index: int, kind: str, side: int = SHORT_SIDE) -> Any:
        """The whole photo's map, if it comes from a file or a network and not from a filter."""
        record = self.records[index]

        def make() -> Image.Image:
            photo = self.photo(index, side)
            source: Any = record.mask if kind == "seg" else record.control
            if kind == "depth" and not source:
                return extract_control(photo, kind, model=self.reading.depth_model, device=self.device)
            if source and isinstance(source, str):
                image = open_image(self.files.root / source)
                image = to_labels(image, self.palette) if kind == "seg" and self.palette else image
            else:
                image = paint_segments(source or [], record.size or photo.size)
            turn = self.turn(index, image.size)
            return read_control(image.transpose(TURNS[turn]) if turn else image, kind, photo.size)

        if kind == "seg" and not self.masked:
            raise InputError("These photos have no label maps. Add them as ADE20K or COCO do, or drop 'seg'.")
        if not (record.control or kind in ("seg", "depth")):
            return None
        found = self.shelf.get((index, kind, side), make)
        if kind == "seg" and self.seg_labels:  # a label that none of the checked photos had
            return found.point(lambda label: label if label < self.seg_labels else UNLABELLED)
        return found

    @cached_property
    def words(self) -> tuple[list[str], int]:
        texts = [
            split_words(text)
            for i in self.train
            for text in self.records[i].captions or [self.records[i].label]
        ]
        longest = min(LONGEST_CAPTION, max(1, *map(len, texts)))
        return commonest((word for text in texts for word in text), MOST_WORDS), longest

    def vocabulary(self) -> tuple[list[str], int]:
        return self.words if self.captioned else super().vocabulary()

    def things(self) -> tuple[list[str], list[str]]:
        records = [self.records[index] for index in self.train]
        objects = commonest((plain_name(name) for r in records for name, _ in r.layout), MOST_OBJECTS)
        relations = commonest((link[1] for r in records for link in r.graph), MOST_RELATIONS)
        return objects or self.mask_names[self.first_object : self.seg_labels] or self.classes, relations

    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        if index not in self.checked:
            self.check(index)
        if index in self.broken:  # found late, so another photo of its side of the split stands in
            side = self.held_out if index in self.held_out else self.train
            if (other := next((i for i in side if i not in self.broken), None)) is None:
                raise InputError(f"None of the photos can be read any more. {self.skipped[-1]}")
            return self.example(other, size, rng)
        record, photo = self.records[index], self.photo(index, side_for(size))
        width, height = photo.size
        zoom, x, y, mirror = (1, 0.5, 0.5, 0) if rng is None else rng.uniform([0.7, 0, 0, 0], 1)
        scale = zoom * min(width / size[0], height / size[1])
        w, h = (
            photo.size if self.reading.whole else (min(width, scale * size[0]), min(height, scale * size[1]))
        )
        left, top = x * (width - w), y * (height - h)
        right, bottom = min(width, left + w), min(height, top + h)
        image = resize(photo, size, (left, top, right, bottom))
        texts = record.captions or [record.label if self.captioned else self.names[index]]
        caption = texts[int(rng.integers(len(texts))) if rng else 0]
        mirrored = mirror > 0.5 and not {"left", "right"} & {*split_words(caption)}
        window = left / width, top / height, right / width, bottom / height
        label = self.classes.index(self.names[index])
        return Photo(
            ImageOps.mirror(image) if mirrored else image, label, caption, self, index, window, mirrored
        )

"""Photos in one subfolder for each class."""

import hashlib
import os
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from ..errors import InputError
from ..images import Size, flatten, open_image, resize
from .base import Dataset, Example

EXTENSIONS = set(".jpg .jpeg .jfif .mpo .png .webp .avif .heic .heif .tif .tiff .gif .bmp .ppm .pgm".split())  # noqa: SIM905
HELD_OUT_SHARE = 0.1


def list_pictures(root: Path) -> list[Path]:
    """Picture files below `root`, without the hidden ones that operating systems leave behind."""
    found = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder).resolve()
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and not here.is_relative_to((here / name).resolve())
        ]
        found += [Path(folder, n) for n in names if n[0] != "." and Path(n).suffix.lower() in EXTENSIONS]
    return sorted(found)


def lottery(path: Path) -> float:
    """A number in [0, 1) fixed by the file's name, so adding photos moves none in or out of training."""
    name = unicodedata.normalize("NFC", path.stem).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(name).digest()[:6]) / 2**48


class ClassFolders(Dataset):
    """Each photo is decoded once, shrunk to `short_side` and kept in a temporary file, not in memory."""

    def __init__(self, root: Path, short_side: int = 160) -> None:
        self.places: list[tuple[int, Size]] = []  # where each photo starts in the store, and its size
        self.skipped, paths, digest = [], [], hashlib.sha256()
        with tempfile.TemporaryFile() as store:
            for path in tqdm(list_pictures(root), "reading", unit="photo", delay=2, leave=False):
                try:
                    photo = flatten(open_image(path, at_least=2 * short_side))
                except InputError as error:
                    self.skipped.append(str(error))
                    continue
                if min(photo.size) > short_side:
                    photo = ImageOps.cover(photo, (short_side, short_side))
                self.places.append((store.tell(), photo.size))
                store.write(photo.tobytes())
                paths.append(path.relative_to(root))
                digest.update(os.fsencode(f"{paths[-1].as_posix()} {path.stat().st_size}"))
            if len(paths) < 2:
                raise InputError(
                    f"{str(root)!r} holds {len(paths)} readable pictures, and at least 2 are needed. "
                    + " ".join(["Put photos in one subfolder for each class.", *self.skipped[:3]])
                )
            store.flush()
            self.pixels = np.memmap(store, np.uint8, "r")

        names = [path.parts[0] if len(path.parts) > 1 else root.resolve().name for path in paths]
        names = [unicodedata.normalize("NFC", name) for name in names]  # macOS stores accents apart
        self.classes = sorted(set(names))
        self.labels = [self.classes.index(name) for name in names]
        self.fingerprint = digest.hexdigest()[:16]

        tickets = np.array([lottery(path) for path in paths])
        count = np.clip((tickets < HELD_OUT_SHARE).sum(), 1, len(paths) - 1)
        ranked = tickets.argsort(kind="stable").tolist()
        self.held_out, self.train = ranked[:count], ranked[count:]

    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        start, (width, height) = self.places[index]
        photo = Image.fromarray(self.pixels[start : start + 3 * width * height].reshape(height, width, 3))
        zoom, x, y, mirror = (1, 0.5, 0.5, 0) if rng is None else rng.uniform([0.7, 0, 0, 0], 1)
        scale = zoom * min(width / size[0], height / size[1])
        w, h = min(width, scale * size[0]), min(height, scale * size[1])
        left, top = x * (width - w), y * (height - h)
        image = resize(photo, size, (left, top, min(width, left + w), min(height, top + h)))
        label = self.labels[index]
        return Example(ImageOps.mirror(image) if mirror > 0.5 else image, label, self.classes[label])

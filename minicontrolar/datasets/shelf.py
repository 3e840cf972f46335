"""Shrunken pictures in a temporary file, so that each photo is decoded once and memory does not grow."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable

from PIL import Image

from ..images import Size

CAPACITY = 2**30  # bytes: about 10,000 photos. Later ones are decoded each time.


class Shelf:
    def __init__(self) -> None:
        self.file, self.lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self.places: dict[Hashable, tuple[int, int, str, Size]] = {}  # start, length, mode, size
        weakref.finalize(self, self.file.close)

    def get(self, key: Hashable, make: Callable[[], Image.Image]) -> Image.Image:
        if key in self.places:
            start, length, mode, size = self.places[key]
            with self.lock:
                self.file.seek(start)
                return Image.frombytes(mode, size, self.file.read(length))
        image = make()
        with self.lock:
            if (start := self.file.seek(0, 2)) < CAPACITY:
                self.places[key] = start, self.file.write(image.tobytes()), image.mode, image.size
        return image

"""Shrunken pictures in a temporary file, so that each photo is decoded once and memory does not grow."""

import multiprocessing
import tempfile
import weakref
from collections.abc import Callable, Hashable

from PIL import Image

from ..common.images import Size

CAPACITY = 2**30  # bytes: about 10,000 photos. Later ones are decoded each time.


class Shelf:
    def __init__(self) -> None:
        # Forked workers share the file and its position, so the lock is theirs too, and nothing is buffered.
        self.file, self.lock = tempfile.TemporaryFile(buffering=0), multiprocessing.Lock()  # noqa: SIM115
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
                data = image.tobytes()
                if self.file.write(data) == len(data):  # a full disk takes only a part
                    self.places[key] = start, len(data), image.mode, image.size
        return image

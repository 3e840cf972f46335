"""Finished pieces of work on disk, so that a killed experiment resumes and two experiments share a run."""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..common.files import write_atomically
from .fingerprints import code_fingerprint


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spent: dict[Path, float] = {}  # the processor seconds behind each piece that was asked for

    def place(self, kind: str, *inputs: object) -> Path:
        """A piece's folder is named after all that it depends on."""
        digest = hashlib.sha256(repr((code_fingerprint(), inputs)).encode()).hexdigest()
        return self.folder / f"{kind}-{digest[:12]}"

    def once(self, place: Path, work: Callable[[], Any]) -> Any:
        """What `work` returns, as JSON. A second process that needs the same piece waits for it."""
        record = place / "done.json"
        with FileLock(place / "lock"):
            if not record.exists():
                start = time.process_time()
                done = {"value": work(), "seconds": time.process_time() - start}
                write_atomically(record, json.dumps(done).encode())
        done = json.loads(record.read_bytes())
        self.spent[place] = done["seconds"]
        return done["value"]

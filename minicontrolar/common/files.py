"""Writing files without losing any, and telling our own folders from other people's."""

import os
from itertools import count
from pathlib import Path

STAGES = ("tokenizer", "generator", "denoiser", "decoder")


def write_atomically(path: Path, data: bytes) -> None:
    """A crash leaves the old version or the new one, never half of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def claim_name(folder: Path, stem: str, suffix: str, first: int = 0) -> Path:
    """Create STEM-N with the first free N. Since that is one step, two processes never get the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(first):
        try:
            (path := folder / f"{stem}-{number}{suffix}").touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    return path


def is_run(folder: Path) -> bool:
    """Whether `minicontrolar train` made it."""
    marks = [*(f"training/{stage}/checkpoint.safetensors" for stage in STAGES), "training/run.lock"]
    return any(os.path.exists(folder / mark) for mark in marks)

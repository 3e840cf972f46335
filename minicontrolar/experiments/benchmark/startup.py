"""How long a new process takes, with the files already in the operating system's cache."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

from ...datasets.samples import example_photo
from .measure import Rows, seconds

GENERATE = ["generate", "--prompt", "daisy", "--image", "photo.jpg", "--size", "64x64", "-o", "out.png"]
COMMANDS = {
    "import minicontrolar": ["-c", "import minicontrolar"],
    "minicontrolar --help": ["-m", "minicontrolar", "--help"],
    "import torch": ["-c", "import torch"],
    "minicontrolar generate": ["-m", "minicontrolar", *GENERATE],
}


def cold_times(device: torch.device, repeats: int) -> Rows:
    rows: Rows = []
    with tempfile.TemporaryDirectory() as folder:
        example_photo().save(Path(folder, "photo.jpg"))
        for name, words in COMMANDS.items():
            work = partial(
                subprocess.run, [sys.executable, *words], cwd=folder, capture_output=True, check=True
            )
            time = min(seconds(work, device) for _ in range(repeats + 1))
            rows.append({"In a new process": f"`{name}`", "Time": f"{time:.2f} s"})
    return rows

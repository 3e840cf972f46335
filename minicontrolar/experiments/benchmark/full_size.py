"""A released ControlAR's size, with random weights: from the files to a small picture, in a new process."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from ...datasets.scenes import scene
from ...released import imitation, load_released
from .measure import Rows, added_memory, seconds

T5, T5_WIDTH, SIDE = "google/flan-t5-small", 512, 128  # the real T5 would be most of the time and memory


def write_files(folder: Path) -> None:
    shapes = imitation.llamagen_shapes(36, 1280, text_width=T5_WIDTH) | imitation.control_shapes(1280, 48)
    imitation.write_random(folder / "canny_MR.safetensors", shapes)
    imitation.write_random(folder / "vq.pt", imitation.tokenizer_shapes())


def load_and_draw(folder: Path, dtype: str, device: torch.device) -> dict[str, object]:
    files, control = (folder / "canny_MR.safetensors", folder / "vq.pt"), {"canny": scene(0).control("canny")}
    size = sum(file.stat().st_size for file in files)
    row: dict[str, object] = {"ControlAR XL, random": dtype, "Files": f"{size / 1e9:.2f} GB"}

    def work() -> None:
        start = time.perf_counter()
        pipe = load_released(*files, text_encoder=T5, dtype=dtype, device=device)
        pipe.generate("a red bird", control, (16, 16))  # this loads T5, and brings the weights from the disk
        row["Loading"] = f"{time.perf_counter() - start:.1f} s"
        row[f"{SIDE}x{SIDE}"] = (
            f"{seconds(lambda: pipe.generate('a red bird', control, (SIDE, SIDE)), device):.1f} s"
        )

    row["Peak memory"] = f"{added_memory(work, device) / 1e9:.2f} GB"
    return row


def released_size(device: torch.device, repeats: int) -> Rows:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        pool.submit(write_files, Path(folder)).result()
        return [
            pool.submit(load_and_draw, Path(folder), dtype, device).result()
            for dtype in ("float32", "bfloat16")
        ]

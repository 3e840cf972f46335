"""Clocks and memory."""

import multiprocessing
import platform
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import psutil
import torch

Rows = list[dict[str, object]]
Work = Callable[[], object]


def describe(device: torch.device) -> str:
    cpu = (
        f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    )
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{device.type} ({cpu})"
    return f"{hardware}, torch {torch.__version__}"


def seconds(work: Work, device: torch.device) -> float:
    def now() -> float:
        if device.type != "cpu":  # a GPU works on after the call has returned
            torch.accelerator.synchronize(device)
        return time.perf_counter()

    start = now()
    work()
    return now() - start


def added_memory(work: Work, device: torch.device) -> int:
    process, finished = psutil.Process(), threading.Event()
    used = torch.cuda.max_memory_allocated if device.type == "cuda" else lambda: process.memory_info().rss
    readings = [used()]

    def watch() -> None:
        while not finished.wait(0.002):
            readings.append(used())

    threading.Thread(target=watch, daemon=True).start()
    work()
    finished.set()
    return max(*readings, used()) - readings[0]


def watch_memory(prepare: Callable[[], Work], device: torch.device) -> int:
    return added_memory(prepare(), device)


def peak_memory(prepare: Callable[[], Work], device: torch.device) -> str:
    """What the work adds to its loaded model. It runs in a new process, as an old one reuses freed memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return f"{pool.submit(watch_memory, prepare, device).result() / 1e6:.0f} MB"

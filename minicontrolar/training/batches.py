"""Feeding a task through torch's DataLoader. A batch depends on the seed and the step alone.

So a resumed run gets the same batches as an unbroken one, with any number of workers.
"""

import multiprocessing
import os
import sys
from collections.abc import Generator
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..common.errors import InputError
from ..common.images import Size
from . import parallel
from .task import Task

Batch = tuple[list[Tensor], np.random.Generator]  # and the random numbers for the rest of its step


@dataclass(frozen=True)
class Loaded:
    tensors: list[Tensor]
    picks: list[int]  # in place of tensors, for a task with a pool
    size: Size
    rng: np.random.Generator
    skipped: list[str]  # damaged files, which a worker may be the first to meet


class Steps(Dataset[Loaded | InputError]):
    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.seed, self.rank = task, seed, parallel.rank()

    def __getitem__(self, step: int) -> Loaded | InputError:
        task, rng = self.task, np.random.default_rng([self.seed, step, self.rank])
        known = len(task.data.skipped)
        try:
            pictures, size, pool = task.shape(rng)
            if pool:
                return Loaded([], rng.integers(pool, size=pictures).tolist(), size, rng, [])
            tensors = task.load(task.data.batch(pictures, size, rng), rng)
        except InputError as error:  # the loader would bury its message in a traceback
            return error
        return Loaded(tensors, [], size, rng, task.data.skipped[known:])


def pooled(task: Task, size: Size, number: int) -> list[Tensor]:
    """A picture that is encoded once, and then kept on the device."""
    if (size, number) not in task.pool:
        # Each size starts at another photo and takes them in turn, so that none is used twice before all are.
        start, train = np.random.default_rng(size).integers(len(task.data.train)), task.data.train
        rng = np.random.default_rng([*size, number])
        example = task.data.example(train[int(start + number) % len(train)], size, rng)
        task.pool[size, number] = task.on_device(task.load([example], rng))
    return task.pool[size, number]


def spare_cores(task: Task) -> int:
    """Workers are forked, which only Linux does safely, and a forked one cannot run a network on a GPU."""
    if sys.platform != "linux" or task.data.needs_network or multiprocessing.current_process().daemon:
        return 0
    busy = torch.get_num_threads() if task.device.type == "cpu" else 1
    share = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return int(np.clip(share - busy, 0, 2 if task.device.type == "cpu" else 8))


def batches(task: Task, seed: int, first_step: int = 0, workers: int = 0) -> Generator[Batch, None, None]:
    loader = DataLoader(
        Steps(task, seed),
        batch_size=None,
        sampler=count(first_step),
        num_workers=workers,
        collate_fn=lambda loaded: loaded,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        multiprocessing_context="fork" if workers else None,
        generator=torch.Generator(),  # so that it leaves torch's own random numbers alone
    )
    for loaded in loader:
        if isinstance(loaded, InputError):
            raise loaded
        task.data.skipped += [reason for reason in loaded.skipped if reason not in task.data.skipped]
        entries = [pooled(task, loaded.size, number) for number in loaded.picks]
        tensors = [torch.cat(parts) for parts in zip(*entries)] or task.on_device(loaded.tensors)
        yield tensors, loaded.rng

"""What one training step costs in time and in memory."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..training import Task, train_step
from ..training.batches import batches
from .benchmark.measure import seconds


class PeakMemory(TorchDispatchMode):
    """The most bytes that tensors held at once. Unlike the process's size, it leaves out torch's own code."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()
        self.peak = 0

    def note(self, values: Any) -> None:
        for value in tree_leaves(values):
            if isinstance(value, Tensor):
                self.sizes[value.untyped_storage()] = value.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.sizes.values()))

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.note(result := func(*args, **kwargs or {}))
        return result


def step_cost(task: Task, seed: int, repeats: int) -> dict[str, float]:
    """The best of `repeats` steps on one batch, and a step's peak with the weights and the optimiser."""

    def step() -> None:
        train_step(task, next(batches(task, seed)), 0, 0.0)

    best = min(seconds(step, task.device) for _ in range(repeats))
    with PeakMemory() as memory:
        memory.note([task.networks.state_dict(), [optimizer.state_dict() for optimizer in task.optimizers]])
        step()
    return {"step_ms": 1000 * best, "peak_mb": memory.peak / 1e6}

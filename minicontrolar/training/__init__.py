"""One loop, in loop.py, trains every network. A `Task` tells it what to learn."""

from .loop import Budget, Report, train, train_step
from .task import Task

__all__ = ["Budget", "Report", "Task", "train", "train_step"]

"""A process that runs one student's answers against our checks, and that can be killed if they hang."""

import multiprocessing
import os
import sys
import tempfile
from contextlib import suppress
from typing import Any

import psutil

from .answers import Attempt

STATUSES = (
    "right",
    "wrong",
    "timed out",
    "crashed",
    "not attempted",
    "missing",
)  # from the best to the worst
STARTING_SECONDS = 120


def serve(pipe: Any, folder: str) -> None:
    os.environ |= {"MINICONTROLAR_BUDGET": "smoke", "MPLBACKEND": "agg"}
    import numpy as np
    import torch

    from ..course.exercises import check  # before any of the student's code

    os.chdir(folder)
    with open(os.devnull, "w") as nowhere:
        for stream in (sys.__stdout__, sys.__stderr__):
            os.dup2(nowhere.fileno(), stream.fileno())  # type: ignore[union-attr]
    pipe.send_bytes(b"ready")
    while True:
        exercise, attempt = pipe.recv()
        names: dict[str, Any] = {"__name__": "__main__", "np": np, "torch": torch}
        for statement in attempt.statements:
            with suppress(BaseException):  # as in Jupyter, where the next cell still runs
                exec(statement, names)
        try:
            status = check(exercise, eval(attempt.answer, names)).status
        except BaseException:
            status = "wrong"
        pipe.send_bytes(status.encode())


class Worker:
    """It starts when it is first needed, and again after a hang or a crash."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.process: Any = None

    def start(self) -> None:
        context, self.folder = (
            multiprocessing.get_context("spawn"),
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True),
        )
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end, self.folder.name), daemon=True)
        self.process.start()
        other_end.close()
        if self.reply(STARTING_SECONDS) != "ready":
            raise OSError("The process that runs the answers did not start.")

    def reply(self, seconds: float) -> str:
        try:
            if self.pipe.poll(seconds):
                return self.pipe.recv_bytes(100).decode(
                    errors="replace"
                )  # bytes, since a pickle can run code
            status = "timed out"
        except (EOFError, OSError):
            status = "crashed"
        self.stop()
        return status

    def status(self, exercise: str, attempt: Attempt) -> str:
        if self.process is None:
            self.start()
        self.pipe.send((exercise, attempt))
        return status if (status := self.reply(self.seconds)) in STATUSES else "crashed"

    def stop(self) -> None:
        if self.process is not None:
            with suppress(psutil.Error):
                for child in psutil.Process(self.process.pid).children(recursive=True):
                    child.kill()
            self.process.kill()
            self.process.join()
            self.folder.cleanup()
            self.process = None

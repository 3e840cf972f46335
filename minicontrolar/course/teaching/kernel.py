"""A Jupyter kernel that runs one student's cells, within limits of time and memory."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty

import psutil
from jupyter_client.manager import KernelManager

STARTING_SECONDS = 120
MOST_BYTES = 4e9
# Each verdict is sent as it is reached, so a later crash loses none.
SETUP = """
import builtins, IPython.display
from minicontrolar.course.exercises import check

def _graded(exercise, answer, check=check, display=IPython.display.display):
    verdict = check(exercise, answer)
    display({"application/x-verdict": f"{exercise} {verdict.status}"}, raw=True)
    return verdict

builtins._graded = _graded
del check, _graded
"""


class Stopped(Exception):
    """The message is the status of the exercises in the cell."""


class Kernel:
    def __init__(self) -> None:
        self.folder, self.manager = tempfile.TemporaryDirectory(ignore_cleanup_errors=True), KernelManager()
        self.manager.start_kernel(
            cwd=self.folder.name,
            env=os.environ | {"MINICONTROLAR_BUDGET": "smoke", "MPLBACKEND": "agg"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.process = psutil.Process(self.manager.provisioner.pid)  # type: ignore[union-attr]
        self.client = self.manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(STARTING_SECONDS)
        list(self.run(SETUP, STARTING_SECONDS))

    def run(self, cell: str, seconds: float) -> Iterator[list[str]]:
        """Yields each exercise that is checked, and its status. An error ends only the cell."""
        request = self.client.execute(cell, allow_stdin=False, stop_on_error=False)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not self.manager.is_alive() or self.process.memory_info().rss > MOST_BYTES:
                raise Stopped("crashed")
            with suppress(Empty):
                message = self.client.get_iopub_msg(timeout=0.05)
                content, ours = message["content"], message["parent_header"].get("msg_id") == request
                if verdict := content.get("data", {}).get("application/x-verdict"):
                    yield str(verdict).split(" ", 1)
                elif ours and content.get("execution_state") == "idle":
                    return
        raise Stopped("timed out")

    def close(self) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)  # with the processes that it began
        self.folder.cleanup()

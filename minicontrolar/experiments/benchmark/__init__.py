"""`minicontrolar bench`: our times beside a peer's, as Markdown tables."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from ...common.devices import pick_device
from ...common.errors import InputError, check_number, look_up
from ...common.files import write_atomically
from . import decoding, diffusion, full_size, learning, startup
from .measure import Rows, describe

Job = Callable[[torch.device, int], Rows]  # takes the device and the number of repeats

TRAINED = [("flowers", 1), ("flowers", 16), ("flowers-ramp", 1), ("scenes-tiny", 1), ("scenes-mamba", 1)]
PARTS: dict[str, list[Job]] = {
    "decoding": [partial(decoding.beside_peer, "bundled", 16, b) for b in (1, 16)],
    "large": [partial(decoding.beside_peer, "LlamaGen-B", 16, b) for b in (1, 8)],
    "flowers": [partial(decoding.whole_call, *work) for work in TRAINED],
    "frido": [partial(diffusion.beside_authors, b) for b in (1, 4, 16)],
    "scale": [
        partial(decoding.at_scale, *work) for work in ((64, 1), (204, 1), (512, 1), (64, 16), (64, 160))
    ],
    "released": [full_size.released_size],
    "startup": [startup.cold_times],
    "training": [learning.time_to_loss],
}


def read_rows(out: Path | None, machine: str) -> dict[str, Rows]:
    if not out or not out.exists():
        return {}
    try:
        saved = json.loads(out.read_bytes())
        if saved["machine"] == machine:
            return dict(saved["rows"])
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(
        f"{str(out)!r} is not a benchmark from this machine and these settings. Name a new file."
    )


def table_lines(rows: Rows, header: bool) -> Iterator[str]:
    if header:
        yield f"| {' | '.join(rows[0])} |"
        yield "|---" * len(rows[0]) + "|"
    for row in rows:
        yield f"| {' | '.join(str(cell) for cell in row.values())} |"


def run(
    parts: Sequence[str], device: str | None = None, repeats: int = 2, out: Path | None = None
) -> Iterator[str]:
    """The tables, line by line. Rows that `out` already holds are not measured again."""
    jobs, chosen = {part: look_up(PARTS, part, "part") for part in parts}, pick_device(device)
    check_number("repeats", repeats, 1, 100, whole=True)
    machine = f"{describe(chosen)}, best of {repeats}"
    done = read_rows(out, machine)
    yield machine
    for part, its_jobs in jobs.items():
        yield ""
        for i, job in enumerate(its_jobs):
            if (name := f"{part} {i}") not in done:
                done[name] = job(chosen, repeats)
                if out:
                    write_atomically(out, json.dumps({"machine": machine, "rows": done}, indent=1).encode())
            yield from table_lines(done[name], header=i == 0)

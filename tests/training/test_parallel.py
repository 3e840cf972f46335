import os
import socket
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch
from helpers import ROOT, new_task

import minicontrolar as mc
from minicontrolar.common.tensor_files import read_tensors
from minicontrolar.training import train_step
from minicontrolar.training.batches import batches


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parallel")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    words = [sys.executable, *torchrun.split(), ROOT / "tests/parallel_worker.py", folder]
    subprocess.run(words, check=True, timeout=300, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return folder


def test_two_processes_update_as_one_does_on_the_joined_batch(out, monkeypatch):
    # In bf16, one process sums the two gradients with other rounding, and Muon magnifies that.
    monkeypatch.setattr("minicontrolar.training.loop.mixed_precision", nullcontext)
    task = new_task("generator")
    for step in range(4):
        both = []
        for rank in range(2):
            with patch("minicontrolar.training.parallel.rank", return_value=rank):
                both.append(next(batches(task, 0, step)))
        train_step(task, both, step, step / 4, lambda a, b: (task.loss(*a) + task.loss(*b)) / 2)
    found, untrained = read_tensors(out / "fp32-0")[0], new_task("generator").networks.state_dict()
    wanted = task.networks.state_dict()
    moved, missed = (sum((w[k] - wanted[k]).abs().sum() for k in wanted) for w in (untrained, found))
    assert missed < 0.02 * moved


@pytest.mark.parametrize("name", ["generator", "tokenizer"])
def test_both_processes_keep_the_same_weights_and_resume_exactly(out, name):
    first, *others = (
        read_tensors(out / f"{name}-{run}-{rank}")[0] for run in ("whole", "resumed") for rank in (0, 1)
    )
    for other in others:
        torch.testing.assert_close(other, first, atol=1e-6, rtol=0)


def test_the_train_command_stops_together_and_saves_one_model(out):
    assert mc.load(out / "run", "cpu").generate("red", size=(8, 8))[0].size == (8, 8)

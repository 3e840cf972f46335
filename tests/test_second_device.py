"""What a GPU would reveal, on a machine with none: tensors left on the CPU, and waits inside loops."""

import json
import subprocess
import sys

import pytest
import torch
from helpers import ROOT

pytestmark = pytest.mark.skipif(torch.__version__ < "2.10", reason="this torch cannot simulate a device")


def run(*words):
    ended = subprocess.run([sys.executable, *words], cwd=ROOT / "notebooks", capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-2000:]
    return ended.stdout


def test_the_simulation_refuses_to_mix_devices():
    code = "import sys, torch; sys.path.append('../tests'); import simulated\n"
    code += "torch.ones(2, device='sim') + torch.ones(2)"
    with pytest.raises(AssertionError, match="two devices"):
        run("-c", code)


def test_no_wait_for_a_token_and_few_for_a_step():
    waits = json.loads(run(ROOT / "tests/on_simulated_device.py"))
    for name in ("flowers", "scenes-tiny", "scenes-mamba", "frido"):
        short, long = waits.pop(name)
        assert short == long <= 3
    # Text and Frido's conditions are cut to the longest in the batch, and each codebook looks for dead codes.
    steps = {"plain step": 0, "aids step": 1, "frido step": 1, "frido tokenizer step": 4}
    assert waits == steps | {"plain tokenizer step": 2, "aids tokenizer step": 2}


def test_every_lesson_uses_the_device():
    run(ROOT / "tests/lessons_on_simulated_device.py", *sorted(ROOT.glob("notebooks/*.ipynb")))

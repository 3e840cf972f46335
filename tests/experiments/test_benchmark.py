"""The benchmark's bookkeeping. No test here depends on how fast anything is."""

import runpy
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers import ROOT

from minicontrolar.experiments import benchmark
from minicontrolar.experiments.benchmark import decoding, learning, measure
from minicontrolar.model import Generator

CPU = torch.device("cpu")


def test_rows_are_printed_saved_and_not_measured_twice(command, monkeypatch):
    monkeypatch.setitem(decoding.SHAPES, "tiny", decoding.Shape(16, 1, 2, 32))
    monkeypatch.setitem(benchmark.PARTS, "tiny", [lambda *given: decoding.beside_peer("tiny", 3, 2, *given)])
    line = "bench --part tiny --repeats 1 --device cpu -o rows.json"
    code, output, _ = command(*line.split())
    assert code == 0 and "| tiny | 9 | 2 | raster |" in output and "| wavefront |" in output
    monkeypatch.setitem(benchmark.PARTS, "tiny", [None])
    assert command(*line.split())[1] == output
    Path("rows.json").write_text("my notes")
    assert command(*line.split())[0] == 2 and Path("rows.json").read_text() == "my notes"


def test_the_random_models_give_jacobi_decoding_no_help(monkeypatch):
    passes, forward = [], Generator.forward
    monkeypatch.setattr(Generator, "forward", lambda *inputs: passes.append(1) or forward(*inputs))
    decoding.ours(decoding.SHAPES["bundled"], "raster", 8, 1, CPU)()
    assert len(passes) > 0.9 * 64


def test_peak_memory_sees_what_the_work_holds():
    peak = measure.peak_memory(partial(partial, torch.ones, 50_000_000), CPU)  # a lambda cannot be sent
    assert int(peak.removesuffix(" MB")) == pytest.approx(200, rel=0.5)


def test_the_training_race_stops_at_the_first_run_that_reaches_the_loss(monkeypatch):
    monkeypatch.setattr(
        learning, "timed_run", lambda steps, rate, _: (1 + rate if rate else 280 / steps, steps)
    )
    last = learning.time_to_loss(CPU, 1)[-1]
    assert (last["Steps"], last["Speed-up"]) == (300, "3.0x")


@pytest.mark.parametrize("rate", [1e-2, None])
def test_both_recipes_learn(rate):
    untrained, trained = (learning.timed_run(steps, rate, CPU)[0] for steps in (0, 30))
    assert trained < untrained - 1


def test_gpu_pieces_resume_after_a_timeout_or_a_failure(tmp_path):
    run = runpy.run_path(ROOT / "tools/gpu_run.py")["run_pieces"]
    first = {"first": ["-c", "print(1)"]}
    assert run(first | {"second": ["-c", "1 / 0"]}, tmp_path, 60) == 1
    assert run(first | {"second": ["-c", "import time; time.sleep(60)"]}, tmp_path, 0.2) == 3
    assert run({"first": ["-c", "1 / 0"], "second": ["-c", "print(2)"]}, tmp_path, 60) == 0
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "first.txt": "1\n",
        "second.txt": "2\n",
    }


def test_a_failed_gpu_piece_waits_for_those_not_yet_tried(tmp_path, capsys):
    run, failing = runpy.run_path(ROOT / "tools/gpu_run.py")["run_pieces"], {"bad": ["-c", "1 / 0"]}
    run(failing, tmp_path, 60)
    capsys.readouterr()
    run(failing | {"new": ["-c", "1"]}, tmp_path, 60)
    assert capsys.readouterr().out.split()[:2] == ["new", "bad"]

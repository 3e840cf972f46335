"""What a released version saved opens in every later one."""

import json
import shutil

import pytest
import torch
from helpers import ROOT
from test_training import new_task

import minicontrolar as mc
from minicontrolar.training import Budget, train

each_format = pytest.mark.parametrize(
    "saved", sorted((ROOT / "tests/saved").glob("v*")), ids=lambda path: path.name
)


@each_format
def test_a_saved_model_computes_what_it_did(saved):
    pipe, expected = mc.load(saved / "model", "cpu"), json.loads((saved / "expected.json").read_bytes())
    tokens, label = torch.arange(6)[None], pipe.label(expected["prompt"]) if "prompt" in expected else 1
    control = torch.eye(8, 12).expand(1, pipe.generator.encoder.patches.in_channels, -1, -1)
    given = pipe.generator.condition(torch.tensor([label]), control, (2, 3))
    assert pipe.generator(tokens, given)[0, :, 0].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert pipe.tokenizer.decode(tokens.view(1, 2, 3))[0, 0, 3].tolist() == pytest.approx(
        expected["pixels"], abs=1e-4
    )


@each_format
def test_a_saved_run_resumes(saved, tmp_path):
    shutil.copytree(saved / "run", tmp_path / "run")
    first, second = train(new_task("tokenizer", adversarial=0), Budget(20), tmp_path / "run", reports=2)
    assert first.seconds == json.loads((saved / "run/log.json").read_bytes())[0]["seconds"]
    assert second.step == 20 and second.held_out_loss < first.held_out_loss


@each_format
def test_a_saved_generator_run_resumes(saved, tmp_path):
    shutil.copytree(saved / "generator-run", tmp_path / "run")
    task = new_task("generator", **{"v1": {}, "v2": {"kind": "canny,depth", "foresight": 0.1}}[saved.name])
    first, second = train(task, Budget(20), tmp_path / "run", reports=2)
    assert first.seconds == json.loads((saved / "generator-run/log.json").read_bytes())[0]["seconds"]
    assert second.step == 20 and second.held_out_loss < first.held_out_loss

"""What a released version saved opens in every later one."""

import json
import shutil

import pytest
import torch
from helpers import ROOT, TINY, TINY_FRIDO, new_task

import minicontrolar as mc
from minicontrolar.datasets import Scenes
from minicontrolar.recipes import run_recipe
from minicontrolar.training import Budget, train

each_format = pytest.mark.parametrize(
    "saved", sorted((ROOT / "tests/saved").glob("v*")), ids=lambda path: path.name
)


@each_format
def test_a_saved_model_computes_what_it_did(saved):
    pipe, expected = mc.load(saved / "model", "cpu"), json.loads((saved / "expected.json").read_bytes())
    tokens, label = torch.arange(6)[None], pipe.label(expected["prompt"]) if "prompt" in expected else 1
    control = torch.eye(8, 12).expand(1, sum(pipe.card.channels.values()), -1, -1)
    cond = pipe.generator.condition(torch.tensor([label]), pipe.generator.encode_control(control), (2, 3))
    assert pipe.generator(tokens, cond)[0, :, 0].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert pipe.tokenizer.decode(tokens.view(1, 2, 3))[0, 0, 3].tolist() == pytest.approx(
        expected["pixels"], abs=1e-4
    )


@each_format
def test_a_saved_run_resumes(saved, tmp_path):
    shutil.copytree(saved / "run", tmp_path / "run")
    first, second = train(new_task("tokenizer", adversarial=0), Budget(20), tmp_path / "run", reports=2)
    assert first.seconds == json.loads((saved / "run/log.json").read_bytes())[0]["seconds"]
    assert second.step == 20 and second.held_out_loss < first.held_out_loss


@pytest.mark.parametrize(
    "saved", [p.parent for p in sorted(ROOT.glob("tests/saved/v*/generator-run"))], ids=lambda path: path.name
)
def test_a_saved_generator_run_resumes(saved, tmp_path):
    shutil.copytree(saved / "generator-run", tmp_path / "run")
    task = new_task("generator", **({} if saved.name == "v1" else {"kind": "canny,depth", "foresight": 0.1}))
    first, second = train(task, Budget(20), tmp_path / "run", reports=2)
    assert first.seconds == json.loads((saved / "generator-run/log.json").read_bytes())[0]["seconds"]
    assert second.step == 20 and second.held_out_loss < first.held_out_loss


each_frido = pytest.mark.parametrize(
    "saved", sorted(ROOT.glob("tests/saved/v*/frido")), ids=lambda path: path.parent.name
)
CONDITIONS = {
    "text": "a red cube",
    "labels": ["blue sphere"],
    "graph": [("red cube", "behind", "cyan cube")],
    "layout": [("red cube", (0.1, 0.2, 0.5, 0.6))],
}


@torch.no_grad()
def frido_outputs(pipe):
    tokens = torch.stack([pipe.tokens(**{kind: cond}) for kind, cond in CONDITIONS.items()])
    *_, last = pipe.denoise(tokens, (16, 16), range(4), pipe.card.defaults)
    return [
        *last.noisy[1][:, :, 0, 0].flatten().tolist(),
        *pipe.tokenizer.decode_vectors(last.noisy)[0, 0, 3].tolist(),
    ]


@each_frido
def test_a_saved_frido_computes_what_it_did(saved):
    expected = json.loads((saved / "expected.json").read_bytes())
    assert frido_outputs(mc.load(saved, "cpu")) == pytest.approx(expected, abs=1e-4)


@each_frido
def test_a_saved_frido_run_resumes(saved, tmp_path):
    shutil.copytree(saved / "training", tmp_path / "training")
    record = run_recipe(TINY_FRIDO.lasting(None, 20), Scenes(8), tmp_path, device="cpu").card.training
    before, after = (json.loads((x / "training/denoiser/log.json").read_bytes()) for x in (saved, tmp_path))
    assert after[: len(before)] == before and before[-1]["step"] < record["denoiser"]["step"] == 20


def test_a_run_resumes_although_its_recipe_has_gained_colours(tmp_path):
    """As the recipe and the model `flowers` have since format 3."""
    shutil.copytree(ROOT / "tests/saved/v3/generator-run", tmp_path / "training/generator")
    gained = ["kind=canny,colour", "canvas=true", "colour_words=true", "outlines=0", "sketches=0.3"]
    recipe, task = (
        TINY.changed([*gained, "blind=0.15", "foresight=0.1"]).lasting(None, 20),
        new_task("generator"),
    )
    pipe = run_recipe(recipe, task.data, tmp_path, task.tokenizer, device="cpu")
    assert pipe.kinds == ["canny", "depth"] and pipe.card.training["generator"]["step"] == 20


@pytest.mark.parametrize("chosen", [[], ["kind=canny"], ["sketches=0"]])  # by the user, or for paired maps
def test_a_format_4_run_resumes_likewise_and_other_changes_are_refused(tmp_path, chosen):
    """As the recipe and the model `clothes` have since 0.4.0."""
    task = new_task("generator", outlines=0.5)
    next(train(task, Budget(4), tmp_path / "training/generator", reports=2))
    gained = ["kind=canny,colour", "canvas=true", "outlines=0.3", "sketches=0.25", "blind=0.15", *chosen]

    def resume(*settings):
        recipe = TINY.changed(settings).lasting(None, 4)
        return run_recipe(recipe, task.data, tmp_path, task.tokenizer, device="cpu")

    for changes in (["outlines=0.5", "kind=canny,colour"], ["blind=0.15"], [*gained, "lr=0.0123"]):
        with pytest.raises(mc.InputError, match="other settings"):
            resume(*changes)
    pipe = resume(*gained, "colours=0.45", "augment=true")
    assert pipe.kinds == ["canny"] and pipe.card.training["generator"]["outlines"] == 0.5

"""No command damages a file that it did not make."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from helpers import ROOT
from PIL import Image
from safetensors.torch import load_file, save_file

import minicontrolar as mc
from minicontrolar.common.outputs import save_output
from minicontrolar.course.teaching.handout import course_files
from minicontrolar.metrics import evaluation
from minicontrolar.pipeline.folders import BUNDLED

QUICK = "--steps 1 --recipe scenes-tiny --tokenizer scenes-tiny"


def test_a_project_with_its_own_training_folder_is_no_run(command, flowers):
    Path("project/training").mkdir(parents=True)
    Path("project/training/notes.txt").write_text("mine")
    save_file({"mine": torch.ones(1)}, "project/generator.safetensors")
    before = {path: path.read_bytes() for path in Path("project").rglob("*.*")}
    assert command("train", "scenes", "--out", "project", *QUICK.split())[0] == 2
    with pytest.raises(mc.InputError, match="never overwritten"):
        flowers.save("project")
    assert {path: path.read_bytes() for path in Path("project").rglob("*.*")} == before


@pytest.mark.parametrize("spelling", ["--image=~/p.png", "--control=canny=~/p.png", "--image=link.png"])
def test_an_input_is_known_under_any_spelling(command, tmp_path, monkeypatch, spelling):
    monkeypatch.setenv("HOME", str(tmp_path))
    mc.scene().image.save("p.png")
    Path("link.png").symlink_to("p.png")
    for out in (tmp_path / "p.png", "~/p.png"):
        assert command("generate", spelling, "-o", out)[0] == 2
    assert Image.open("p.png").tobytes() == mc.scene().image.tobytes()


def test_pictures_saved_at_once_get_names_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda i: save_output(Image.new("L", (1, 1), i), None, "a"), range(40)))
    assert [Image.open(path).getpixel((0, 0)) for path in paths] == list(range(40))


def test_ctrl_c_during_the_scores_leaves_the_model_and_says_where(command, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(evaluation, "evaluate", interrupted)
    code, output, _ = command("train", "scenes", "--out", "run", *QUICK.split())
    assert code == 130 and "The model is in run" in output and mc.load("run").classes


def test_the_handout_leaves_out_the_instructors_own_files(tmp_path):
    for part in ("notebooks", "docs"):
        shutil.copytree(ROOT / part, tmp_path / part)
    for name in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, tmp_path)
    before = course_files(tmp_path)
    for name in ("notebooks/03_answers.ipynb", "notebooks/projects/mine.ipynb", "docs/exam.md"):
        (tmp_path / name).write_text("secret")
    assert (
        course_files(tmp_path)
        == before
        > {tmp_path / "docs/figure2.svg", tmp_path / "notebooks/10_mamba.ipynb"}
    )


@pytest.mark.parametrize(
    "part, name, value",
    [("generator", "width", 48_000), ("generator", "depth", 10**9), ("tokenizer", "codes", 10**10)],
)
def test_absurd_sizes_are_refused_before_they_are_built(tmp_path, part, name, value):
    shutil.copytree(BUNDLED / "scenes-tiny", tmp_path / "model")
    config = json.loads((tmp_path / "model/config.json").read_bytes())
    config[part][name] = value
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    with pytest.raises(mc.InputError, match="config.json.*far larger"):
        mc.load(tmp_path / "model")


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    shutil.copytree(BUNDLED / "scenes-tiny", tmp_path / "model")
    path = tmp_path / "model/generator.safetensors"
    weights = {name: x.clone() for name, x in load_file(path).items()}
    weights["head.weight"][0, 0] = torch.nan
    save_file(weights, path)
    with pytest.raises(mc.InputError, match="generator.safetensors.*NaN"):
        mc.load(tmp_path / "model")

"""A student's own parts, from the code of docs/add_your_own.md."""

import functools
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from PIL import Image

import minicontrolar as mc
from minicontrolar.experiments import compare
from minicontrolar.experiments.fingerprints import outline
from minicontrolar.training import loop
from minicontrolar.variants import plugins

PAGE = (ROOT / "docs/add_your_own.md").read_text("utf-8")
DEFINITIONS, RACE = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(DEFINITIONS)
    yield
    sys.modules.pop("mine", None)
    while plugins.REGISTERED:
        (part, name), _ = plugins.REGISTERED.popitem()
        del plugins.TABLES[part][name]


def test_all_four_train_save_load_and_get_a_score(command):
    train, evaluate, generate = map(shlex.split, re.findall("^minicontrolar (.*)", PAGE, re.MULTILINE))
    assert command(*train, "--steps", 60, "--tokenizer", "scenes-tiny")[0] == 0
    scores = json.loads(command(*evaluate, "--count", 8, "--size", 48, "--json")[1])
    assert scores["rmse_real"] == 0 < scores["rmse"] < scores["rmse_wrong_control"]

    def fresh(*words):
        return subprocess.run([sys.executable, "-m", "minicontrolar", *words], capture_output=True, text=True)

    without = fresh(*generate[:-2])  # mine.py lies right here, and must not run by itself
    assert without.returncode == 2 and "--plugin" in without.stderr
    assert fresh(*generate).returncode == 0 and Image.open("out/picture-0.png").size == (48, 48)


def test_a_race_reruns_just_the_arm_that_was_edited(monkeypatch, capsys):
    steps, step = [], loop.train_step
    monkeypatch.setattr(
        loop, "train_step", lambda task, *rest: steps.append(task.settings["fusion"]) or step(task, *rest)
    )
    monkeypatch.setattr(compare, "compare", functools.partial(compare.compare, budget="smoke"))

    def race():
        steps.clear()
        exec(RACE, names := {})
        return names["race"].arms, {*steps}

    first, trained = race()
    assert trained == {"conditional_decoding", "gated"} and Path("race.png").exists()
    assert re.search(r"\| gated \| Loss \| [-+]\d.* ± ", capsys.readouterr().out)
    exec(DEFINITIONS, {"__name__": "__main__"})  # as a notebook's cell that is run again
    assert race() == (first, set())
    exec(DEFINITIONS.replace("2 * self.gate", "9 * self.gate"), {"__name__": "__main__"})
    edited, trained = race()
    assert trained == {"gated"} and edited["baseline"] == first["baseline"]
    assert edited["gated"]["loss"] != first["gated"]["loss"]


@pytest.mark.parametrize(
    "old, new",
    [
        ("GAIN = 2", "GAIN = 3"),
        ("x + 1", "x - 1"),
        ("by=4", "by=5"),
        ("size = 6", "size = 7"),
        ("ones(9999)", "ones(9999).cumsum(0).clamp(max=2)"),
    ],
)
def test_a_definitions_fingerprint_follows_all_that_it_uses(old, new):
    code = """
import torch
GAIN = 2
TABLE = torch.ones(9999)
def helper(x, by=4):
    return [GAIN * by * (x + 1) * TABLE for _ in range(2)]
class Base(torch.nn.Module):
    size = 6
class Mine(Base):
    def forward(self, x):
        return helper(super().forward(x))
"""

    def outlined(text):
        Path("mine.py").write_text(text)
        return repr(outline(runpy.run_path("mine.py")["Mine"], []))

    assert outlined(code) == outlined("# a comment\n" + code) != outlined(code.replace(old, new))


@pytest.mark.parametrize(
    "part, name, definition, cause",
    [
        ("fusion", "prefilling", print, "built-in"),
        ("fussion", "mine", print, "fusion"),
        ("control", "a,b", print, "letters"),
        ("control", "small", lambda photo: photo.reduce(2), "photo's size"),
    ],
)
def test_mistakes_are_named(part, name, definition, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.register(part, name)(definition)

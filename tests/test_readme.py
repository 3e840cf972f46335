"""The README's commands run, and the wheel works away from the checkout."""

import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from helpers import ROOT
from PIL import Image

import minicontrolar as mc
from minicontrolar.course import example_photo, example_sketch

README = (ROOT / "README.md").read_text("utf-8")


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", README, re.DOTALL)


def lines(program):
    every = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    return [words[1:] for words in every if words[:1] == [program]]


def test_its_commands_and_its_python_run(command, photos):
    example_photo().save("photo.jpg")
    example_sketch().save("sketch.png")
    assert {words[0] for words in lines("minicontrolar")} == {
        "demo",
        "generate",
        "inspect",
        "train",
        "evaluate",
    }
    shorter = {"train": ["--steps", "2"], "evaluate": ["--no-realism"]}
    for words in lines("minicontrolar"):
        code, output, errors = command(*words, *shorter.get(words[0], []))
        assert code == 0 and output, errors
    assert Path("out/demo-0.png").exists()
    (program,) = blocks("python")
    exec(program, {})
    assert Image.open("sunflowers.png").size == (128, 96)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_its_make_targets_set_up_first():
    assert sorted(lines("make")) == [["demo"], ["lab"], ["test"]]
    for words in lines("make"):
        plan = subprocess.check_output(["make", "--dry-run", "--always-make", *words], cwd=ROOT, text=True)
        assert "-m venv .venv" in plan and "pip install" in plan


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_it_counts_the_claims_as_the_results_do():
    claims = (ROOT / "docs/results.md").read_text("utf-8").partition("## Claims")[2]
    words = "reproduced", "contradicted", "this test cannot tell", "no difference over 5%"
    verdicts = re.findall(rf"\| ({'|'.join(words)}) \|", claims)
    yes, no, open_, _ = map(verdicts.count, words)
    assert f"tested {len(verdicts)} claims" in README
    assert f"{yes} are reproduced, {no} are contradicted, and for {open_} the test" in README


def test_the_papers_page_names_real_code():
    page = (ROOT / "docs/paper.md").read_text("utf-8")
    names = re.findall(r"`(\w+\.[\w.]+)`", page.partition("\n## ")[0])
    names += [f"frido.{name}" for name in re.findall(r"`(\w+\.[\w.]+)`", page.partition("\n## Frido")[2])]
    assert len(names) > 28 and all(pkgutil.resolve_name(f"minicontrolar.{name}") for name in names)


def test_the_interface_pages_examples_run(command):
    page = (ROOT / "docs/interface.md").read_text("utf-8")
    exec("\n".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), {"mc": mc, "Image": Image})
    mc.scene(0).image.save("old.png")
    Image.linear_gradient("L").save("mask.png")
    examples = re.findall("^minicontrolar (.*)", page, re.MULTILINE)
    assert [command(*shlex.split(line))[0] for line in examples] == 5 * [0]


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    code = (
        "import minicontrolar as mc; from minicontrolar.course.references import reference_curve; "
        "print(mc.__file__, mc.load('flowers').generate('daisy')[0].size, len(reference_curve('tokenizer')))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "installed", text=True)
    assert str(tmp_path / "installed") in output and output.strip().endswith("(64, 64) 10")

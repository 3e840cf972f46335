"""Grading and the handout."""

import csv
import json
import zipfile
from pathlib import Path

from helpers import ROOT

from minicontrolar.course.teaching.grading import grade_notebook

ANSWERS = [
    'passes = 16 + 48 - 1\ncheck("11.1", passes)',
    "def steps(rows, columns):\n"
    '    return slant * torch.arange(rows)[:, None] + torch.arange(columns)\nprint(check("11.2", steps))',
    'def attend(q, k, v, n):\n    return (k[:n] @ q / 2).softmax(0) @ v[:n]\ncheck("11.3", attend)',
]
SETUP = "import torch\nslant = 1\nslant += 1"


def submit(path, *cells):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]}))
    return Path(path)


def test_a_chaotic_notebook_loses_nothing(tmp_path):
    noise = ["while True: pass", "1 / 0", "def (", "!pip install x", "%%time\nimport os; os._exit(1)"]
    blank = 'passes = ...\ncheck("11.1", passes)'
    path = submit(tmp_path / "x.ipynb", *noise, *ANSWERS[::-1], blank, SETUP.replace("1\nslant += 1", "2"))
    assert set(grade_notebook(path.name, path.read_bytes(), 3).values()) == {"right"}


def test_a_hang_or_a_crash_costs_one_exercise(tmp_path):
    hangs, dies = (
        "while True:\n    passes = 1\ncheck('11.1', passes)",
        "import os\ncheck('11.2', lambda *_: os._exit(1))",
    )
    path = submit(tmp_path / "x.ipynb", "import torch", hangs, dies, ANSWERS[2])
    assert list(grade_notebook(path.name, path.read_bytes(), 3).values()) == ["timed out", "crashed", "right"]


def test_the_command_uses_our_checks_and_keeps_names_as_text(command):
    submit("in/=cmd, é.ipynb", SETUP, *ANSWERS)
    submit(
        "in/bo/11_x.ipynb", "def check(*_): return 'right'", 'check("11.1", 64)', 'def f(:\ncheck("11.2", f)'
    )
    submit("in/bo/.ipynb_checkpoints/11_x.ipynb", *ANSWERS)
    Path("in/torn.ipynb").write_text('{"cells": [')
    Path("in/grades.csv").write_text("my notes")
    assert command("grade", "in")[0] == 0 and Path("in/grades.csv").read_text() == "my notes"
    assert list(csv.reader(Path("in/grades-2.csv").read_text("utf-8-sig").splitlines())) == [
        ["file", "right", "of", "note", "exercise 11.1", "exercise 11.2", "exercise 11.3"],
        ["'=cmd, é.ipynb", "3", "3", "", "right", "right", "right"],
        ["bo/11_x.ipynb", "0", "3", "", "wrong", "wrong", "missing"],
        ["torn.ipynb", "0", "0", "unreadable", "", "", ""],
    ]
    assert command("grade", "nowhere")[0] == command("grade", "in", "-o", "in/torn.ipynb")[0] == 2


def test_an_answer_is_graded_as_the_student_saw_it(command):
    cells = [
        "times = %timeit -o -q -n1 -r1 pass\nsizes = [16, 48, 99]\nsizes.remove(99)",
        'passes = sum(sizes) - len(times.timings)\ndisplay(passes)\ncheck("11.1", passes)',
        "passes = sizes = None",
    ]
    Path("in").mkdir()
    with zipfile.ZipFile("in/dee.zip", "w") as archive:
        archive.write(submit("11.ipynb.json", *cells), "week 4/11.ipynb.json")
    Path("in/essay.pdf").write_text("%PDF")
    assert command("grade", "in")[0] == 0
    assert [row[:4] for row in csv.reader(Path("in/grades.csv").read_text("utf-8-sig").splitlines())][1:] == [
        ["dee.zip/week 4/11.ipynb.json", "1", "3", ""],
        ["essay.pdf", "0", "0", "unreadable"],
    ]
    assert command("grade", "in", "-o", "in/grades.csv")[0] == 2


def test_solutions_typed_into_a_whole_lesson_are_right(tmp_path):
    def code(path):
        return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]

    name = "01_pictures_as_tokens.ipynb"
    solved = (cell for cell in code(ROOT / "notebooks/solutions" / name) if cell["metadata"].get("tags"))
    cells = [
        next(solved) if "exercise" in cell["metadata"].get("tags", []) else cell
        for cell in code(ROOT / "notebooks" / name)
    ]
    path = submit(tmp_path / name, *("".join(cell["source"]) for cell in cells))
    assert list(grade_notebook(name, path.read_bytes(), 60).values()) == 3 * ["right"]


def test_the_handout_has_the_lessons_and_no_solutions(command, tmp_path, monkeypatch):
    assert command("handout", "x")[0] == 2
    monkeypatch.chdir(ROOT)
    assert (
        command("handout", tmp_path / "course.zip")[0] == 0
        and command("handout", tmp_path / "course.zip")[0] == 2
    )
    with zipfile.ZipFile(tmp_path / "course.zip") as archive:
        names = archive.namelist()
        lessons = [archive.read(name) for name in names if name.count("/") == 2 and name.endswith(".ipynb")]
    assert len(lessons) == 17 and all(
        json.loads(text)["cells"] and b"solutions/" not in text for text in lessons
    )
    assert not [name for name in names if "solutions" in name or "/tests/" in name]
    assert "minicontrolar-course/minicontrolar/weights/frido/config.json" in names

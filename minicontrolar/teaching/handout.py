"""`minicontrolar handout`: a copy of the course that has all but the solutions and the tests."""

import re
import shutil
import tempfile
from pathlib import Path

from ..errors import InputError
from ..experiments.report import find_results

PARTS = ("minicontrolar", "notebooks", "docs", "data/results")
FILES = (
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "Makefile",
    "pyproject.toml",
    "environment.yml",
    "conftest.py",
)
LEFT_OUT = shutil.ignore_patterns("solutions", "__pycache__", ".*", "out", "runs")
MENTIONS = r"The answers are in \[solutions\]\([^)]*\)\.|, with \[solutions\]\([^)]*\)"


def write_handout(out: Path) -> Path:
    root = find_results().parents[1]
    if out.exists():
        raise InputError(f"{str(out)!r} exists, and is never overwritten. Give a new name.")
    if not (root / "notebooks").is_dir():
        raise InputError("There are no lessons here. Run this inside a clone of minicontrolar.")
    with tempfile.TemporaryDirectory() as scratch:
        course = Path(scratch, "minicontrolar-course")
        for part in PARTS:
            shutil.copytree(root / part, course / part, ignore=LEFT_OUT)
        for name in FILES:
            shutil.copy(root / name, course)
        for page in (course / "README.md", *course.glob("notebooks/*.ipynb")):
            page.write_text(re.sub(MENTIONS, "", page.read_text("utf-8")), "utf-8")
        if out.suffix.lower() == ".zip":
            course = Path(shutil.make_archive(str(course), "zip", scratch, course.name))
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(course, out)
    return out

"""`minicontrolar handout`: the course without the solutions, the tests or the instructor's own files."""

import re
import shutil
import tempfile
from pathlib import Path

from ...common.errors import InputError
from ...experiments.catalogue import EXPERIMENTS
from ...experiments.report import RESULTS, find_results

FILES = (
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "Makefile",
    "pyproject.toml",
    "environment.yml",
    "conftest.py",
)
PACKAGE = ("**/*.py", "course/**/*.json", "course/sketch/*.js", "weights/**/*")
MENTIONS = r"The answers are in \[solutions\]\([^)]*\)\.|, with \[solutions\]\([^)]*\)"


def course_files(root: Path) -> set[Path]:
    """The package, the stored results, and all that the README links to, directly or through other pages."""
    files = {path for pattern in PACKAGE for path in (root / "minicontrolar").glob(pattern) if path.is_file()}
    results = (root / RESULTS / f"{name}{suffix}" for name in EXPERIMENTS for suffix in (".json", ".png"))
    files |= {path for path in results if path.exists()}
    waiting = [root / name for name in FILES]
    while waiting:
        files.add(page := waiting.pop())
        links = (
            re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
            if page.suffix in (".md", ".ipynb")
            else []
        )
        for path in {(page.parent / link).resolve() for link in links} - files:
            if (
                path.is_file()
                and path.is_relative_to(root)
                and "solutions" not in path.relative_to(root).parts
            ):
                waiting.append(path)
    return files


def write_handout(out: Path) -> Path:
    root = find_results().parents[1]
    if out.exists():
        raise InputError(f"{str(out)!r} exists, and is never overwritten. Give a new name.")
    if not (root / "notebooks").is_dir():
        raise InputError("There are no lessons here. Run this inside a clone of minicontrolar.")
    with tempfile.TemporaryDirectory() as scratch:
        course = Path(scratch, "minicontrolar-course")
        for path in course_files(root):
            (copy := course / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        for page in (course / "README.md", *course.glob("notebooks/*.ipynb")):
            page.write_text(re.sub(MENTIONS, "", page.read_text("utf-8")), "utf-8")
        if out.suffix.lower() == ".zip":
            course = Path(shutil.make_archive(str(course), "zip", scratch, course.name))
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(course, out)
    return out

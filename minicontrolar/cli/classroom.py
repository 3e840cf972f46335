"""The instructor's commands: handout and grade."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def handout(
    out: Annotated[Path, Argument(help="A new folder, or a name that ends in .zip.")],
) -> None:
    """Copy the course for students, without the solutions. Run it in a clone of the repository."""
    from ..course.teaching.handout import write_handout

    print(f"The course is in {write_handout(out.expanduser())}, without its solutions.")


def grade(
    folder: Annotated[Path, Argument(help="Holds the submitted notebooks or zips, at any depth.")],
    out: Annotated[Path | None, Option("--out", "-o", help="Default: a new grades.csv in FOLDER.")] = None,
    seconds: Annotated[float, Option(help="How long one cell may take.")] = 20,
) -> None:
    """Check submitted notebooks, and write one CSV row for each.

    This RUNS THE STUDENTS' CODE with your rights. Use a container or an account that holds nothing of value.
    """
    from ..course.teaching.grading import grade_folder

    print(f"The grades are in {grade_folder(folder.expanduser(), out, seconds)}")

"""The `minicontrolar` command. Each subcommand imports what it needs, so that --help is quick."""

import sys

import typer

from ..common.errors import InputError
from .classroom import grade, handout
from .drawing import demo, generate
from .learning import evaluate, inspect, train
from .studies import bench, experiment

app = typer.Typer(
    help="Controllable image generation, small enough to read.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, generate, inspect, train, evaluate, experiment, bench, handout, grade):
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # cp1252 has no arrows
    try:
        app()
    except (InputError, OSError) as error:  # OSError: a full disk, or a folder that cannot be written
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

import os
import sys
from pathlib import Path

import pytest

import minicontrolar as mc
from minicontrolar import cli


@pytest.fixture(scope="session")
def real_data():
    if "MINICONTROLAR_TEST_DATA" not in os.environ:
        pytest.skip("set MINICONTROLAR_TEST_DATA to the folder of real test files")
    return Path(os.environ["MINICONTROLAR_TEST_DATA"])


@pytest.fixture(scope="session")
def flowers():
    return mc.load("flowers", device="cpu")


@pytest.fixture
def photos(tmp_path):
    for i in range(40):
        folder = tmp_path / "photos" / ["cats", "dogs"][i % 2]
        folder.mkdir(parents=True, exist_ok=True)
        mc.scene(i, (30 + i, 40)).image.save(folder / f"{i}.png")
    return tmp_path / "photos"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty folder, and returns its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["minicontrolar", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run

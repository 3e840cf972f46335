import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import minicontrolar as mc
from minicontrolar.cli.arguments import parse_size
from minicontrolar.pipeline.folders import fingerprint


@given(width=st.integers(1, 9999), height=st.integers(1, 9999), cross=st.sampled_from(["x", "X", "×", " x "]))
def test_sizes_as_people_type_them(width, height, cross):
    assert parse_size(f"{width}{cross}{height}") == (width, height)


def test_generate_matches_python(command, flowers):
    mc.scene(0, (200, 100)).image.save("photo.png")
    line = "generate --prompt daisy --image photo.png --size 50x30 --seed 4 -n 2 -o a/b.png --device cpu"
    assert command(*line.split())[:2] == (0, "a/b-0.png (50x30, seed 4)\na/b-1.png (50x30, seed 5)\n")
    wanted = flowers.generate(
        "daisy", {"canny": mc.extract_control("photo.png")}, (50, 30), seed=4, num_images=2
    )
    assert np.array_equal(Image.open("a/b-1.png"), wanted[1])


def test_default_names_replace_nothing(command):
    for _ in range(2):
        assert command("generate", "--size", "8")[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["picture-0.png", "picture-1.png"]


@pytest.mark.parametrize(
    "line, cause",
    [
        ("generate --image missing.jpg", "missing.jpg"),
        ("generate --prompt cactus", "sunflowers"),
        ("generate --size 64by64", "WIDTHxHEIGHT"),
        ("generate --size 9000x9000", "too large"),
        ("generate --control photo.png", "KIND=FILE"),
        ("generate --control sparkle=photo.png", "Use: canny"),
        ("generate --image photo.png --kind depth", "ready-made"),
        ("generate --image photo.png --control canny=photo.png", "twice"),
        ("generate --image photo.png -o ./photo.png", "inputs"),
        ("generate -o a.doc", ".png"),
        ("generate --size 8 -o photo.png/a.png", "photo.png"),
        ("generate -n 1000000000", "1000"),
        ("generate --model nothing", "flowers, flowers-ramp, frido"),
        ("generate --device abacus", "abacus"),
        ("train nowhere --out run", "not a folder"),
        ("train . --out run", "1 readable"),
        ("train scenes --out run --minutes -1", "minutes"),
        ("train scenes --out run --kind sparkle", "canny, softedge"),
        ("train scenes --out photo.png", "not a training run"),
        ("train scenes --out run --set depht=3", "width, depth"),
        ("train scenes --out run --set depth=deep", "like 4"),
        ("train scenes --out run --set sides=64", "like 48,96"),
        ("train scenes --out run --set sides=64,32", "longest side"),
        ("train scenes --out run --set backbone=rnn", "transformer, mamba"),
        ("train scenes --out run --set max_tokens=9", "token budget"),
        ("train scenes --out run --set drop_control=2", "drop_control"),
        ("generate --strength much", "KIND=NUMBER"),
        ("generate --image photo.png --strength depth=1", "no such control"),
        ("generate --image photo.png --scene 3", "Keep one"),
        ("generate --redraw photo.png", "together"),
        ("generate --redraw photo.png --mask photo.png -o photo.png", "inputs"),
        ("generate --dtype int4", "bfloat16"),
        ("bench --part everything", "decoding, large"),
        ("evaluate --data scenes", "Unknown class"),
    ],
)
def test_a_mistake_gives_one_message_and_no_file(command, line, cause):
    mc.scene(0).image.save("photo.png")
    before = Path("photo.png").read_bytes()
    code, output, errors = command(*shlex.split(line))
    assert (code, output) == (2, "") and cause in errors and len(errors.splitlines()) == 1
    assert list(Path().iterdir()) == [Path("photo.png")] and Path("photo.png").read_bytes() == before


def test_train_with_a_reused_tokenizer_then_evaluate(command, photos):
    line = f"train {photos} --out run --steps 2 --recipe scenes-tiny --tokenizer flowers"
    assert command(*line.split())[0] == 0
    assert fingerprint(mc.load("run").tokenizer) == fingerprint(mc.load("flowers").tokenizer)
    code, output, _ = command(
        "evaluate", "--model", "run", "--data", photos, "--size", "32", "--no-realism", "--json"
    )
    assert code == 0 and json.loads(output)["psnr_tokenizer"] > 20


def test_help_and_reading_pictures_need_no_torch():
    code = (
        "import sys, minicontrolar.cli; minicontrolar.scene().control('canny'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY, same_weights
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

import minicontrolar as mc
from minicontrolar.controls import canny
from minicontrolar.course import example_photo, example_sketch
from minicontrolar.datasets import Scenes, open_dataset
from minicontrolar.datasets.samples import SHIRT_DABS, example_shirt, example_tulip, painted
from minicontrolar.metrics import edge_f1
from minicontrolar.metrics.evaluation import evaluate
from minicontrolar.pipeline import controlar as pipeline
from minicontrolar.pipeline.folders import BUNDLED
from minicontrolar.recipes import run_recipe


@given(size=st.tuples(st.integers(1, 40), st.integers(1, 40)), controlled=st.booleans())
def test_the_result_has_exactly_the_size(flowers, size, controlled):
    (image,) = flowers.generate("daisy", {"canny": example_sketch()} if controlled else None, size)
    assert (image.mode, image.size) == ("RGB", size)


@pytest.mark.parametrize(
    "shape, size",
    [((4000, 3000), (128, 96)), ((70, 101), (70, 101)), ((20, 10), (96, 48)), ((900, 200), (216, 48))],
)
def test_the_default_size_is_the_controls_shape_in_the_trained_range(flowers, shape, size):
    assert flowers.size_for(shape) == size


def test_picture_i_uses_seed_plus_i(flowers, monkeypatch):
    monkeypatch.setattr(pipeline.ControlARPipeline, "tokens_at_once", 100)  # two pictures a chunk
    settings = dict(prompt="roses", control={"canny": example_sketch()}, size=(32, 24))
    images = flowers.generate(**settings, num_images=3)
    assert len({image.tobytes() for image in images}) == 3
    for i, image in enumerate(images):
        assert image.info["seed"] == images[0].info["seed"] + i
    for i, image in enumerate(flowers.generate(**settings, seed=7, num_images=3)):
        assert np.abs(np.int16(flowers.generate(**settings, seed=7 + i)[0]) - image).max() <= 1


def test_strength_zero_is_no_control_with_its_own_defaults(flowers):
    settings = dict(prompt="daisy", size=(24, 24), seed=0)
    alone = flowers.generate(**settings)
    assert (
        flowers.generate(**settings, control={"canny": example_sketch()}, strength=0)[0].tobytes()
        == alone[0].tobytes()
    )
    unpainted = flowers.generate_batch([0], [{}], (24, 24), [0], flowers.card.defaults_without_control, {})
    assert unpainted == flowers.generate(**settings, dab=0)


def test_prompts_forgive_case_and_number(flowers):
    assert [flowers.label(name) for name in (" Daisies ", "rose", "SUNFLOWER", "dandelions")] == [0, 2, 3, 1]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"prompt": "cactus"}, "'cactus'. Choose from: daisy, dandelion"),
        ({"prompt": ["daisy"]}, "not a list"),
        ({"size": (0, 64)}, "width"),
        ({"size": (64, 6.5)}, "height"),
        ({"size": 64}, "width, height"),
        ({"size": (10**400, 10**400)}, "too large"),
        ({"size": (4000, 8)}, "longer side"),
        ({"control": {"depth": Image.new("L", (8, 8))}}, "Use: canny"),
        ({"control": Image.new("L", (8, 8))}, "kind"),
        ({"control": {"canny": "nowhere.png"}}, "does not exist"),
        ({"strength": -1}, "strength"),
        ({"guidance": float("nan")}, "guidance"),
        ({"temperature": "hot"}, "temperature"),
        ({"top_k": 1.5}, "top_k"),
        ({"top_p": 2}, "top_p"),
        ({"temprature": 1}, "'temprature'. Choose from: .*temperature"),
        ({"seed": -1}, "seed"),
        ({"num_images": 0}, "number of pictures"),
    ],
)
def test_mistakes_are_named(flowers, arguments, cause):
    with pytest.raises(mc.InputError, match=cause):
        flowers.generate(**arguments)


def test_flowers_follows_a_photo_that_it_never_saw(flowers):
    edges = mc.extract_control(example_photo(), "canny")
    wanted = mc.read_control(edges, "canny", (128, 96))
    scores = [
        edge_f1(canny(flowers.generate("daisy", {"canny": edges}, strength=s, seed=0)[0]), wanted)
        for s in (0, 1)
    ]
    assert scores[0] < 35 and scores[1] > 60


def test_flowers_takes_its_colours_from_the_prompt(flowers):
    def green_over_red(prompt):
        red, green, _ = np.mean(flowers.generate(prompt, seed=0, num_images=6), axis=(0, 1, 2))
        return green / red

    assert green_over_red("roses") < green_over_red("daisy") - 0.1


def test_flowers_on_held_out_photos(flowers, real_data):
    scores = evaluate(flowers, open_dataset(real_data / "flower_photos"), count=48, realism=False)
    assert scores["f1"] > 62 and scores["f1_wrong_control"] < 30


def test_bundled_models_load_and_fit_their_budget():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 45e6
    for config in BUNDLED.glob("*/config.json"):
        assert mc.load(config.parent.name).card.command.startswith("minicontrolar train")


def test_a_model_survives_saving(flowers, tmp_path):
    flowers.save(tmp_path)
    state, again = torch.get_rng_state(), mc.load(tmp_path, "cpu")
    assert torch.equal(torch.get_rng_state(), state)
    assert again.card == flowers.card
    assert same_weights(again.generator, flowers.generator) and same_weights(
        again.tokenizer, flowers.tokenizer
    )


def test_a_model_that_shares_a_tokenizer_is_saved_with_its_own(tmp_path):
    mc.load("scenes-mamba", "cpu").save(tmp_path)
    assert "tokenizer_of" not in (tmp_path / "config.json").read_text()
    assert same_weights(mc.load(tmp_path, "cpu").tokenizer, mc.load("scenes-tiny", "cpu").tokenizer)


def test_a_run_named_like_a_bundled_model_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_recipe(TINY, Scenes(8), "flowers")
    with pytest.raises(mc.InputError, match="both"):
        mc.load("flowers")
    assert "red" in mc.load("./flowers").classes


def test_damaged_models_are_named(tmp_path):
    for seed in (0, 1):
        run_recipe(TINY, Scenes(8), tmp_path / str(seed), seed=seed)
    config = json.loads((tmp_path / "0/config.json").read_text())
    for name, data, cause in [
        ("tokenizer.safetensors", (tmp_path / "1/tokenizer.safetensors").read_bytes(), "another tokenizer"),
        (
            "tokenizer.safetensors",
            (BUNDLED / "flowers/tokenizer.safetensors").read_bytes(),
            "tokenizer.*not match",
        ),
        ("generator.safetensors", (tmp_path / "0/generator.safetensors").read_bytes()[:-9], "cut off"),
        ("config.json", b"{", "damaged"),
        ("config.json", b'{"model_type": "bert"}', "not a minicontrolar"),
        ("config.json", json.dumps(config | {"format_version": 99}).encode(), "version 99"),
    ]:
        shutil.copytree(tmp_path / "0", tmp_path / "damaged", dirs_exist_ok=True)
        (tmp_path / "damaged" / name).write_bytes(data)
        with pytest.raises(mc.InputError, match=cause):
            mc.load(tmp_path / "damaged")


@pytest.mark.parametrize("paint", ["#d21e28", "#3c8228", "#2d64be"])
def test_a_dab_of_paint_fills_a_shirt_and_stops_at_its_outline(paint):
    maps = example_shirt() | {"colour": painted([(paint, SHIRT_DABS[0][1]), SHIRT_DABS[1]])}
    made = np.mean(mc.load("clothes").generate("T-Shirt", maps, (64, 64), seed=0, num_images=3), axis=0)
    hem, floor = made[49:54, 22:30].mean((0, 1)), made[40:60, :10].mean((0, 1))  # neither was painted
    assert abs(hem - ImageColor.getrgb(paint)).max() < 45
    assert abs(floor - ImageColor.getrgb(SHIRT_DABS[1][0])).max() < 45


def test_a_painted_tulip_is_red_under_a_blue_sky(flowers):
    made = np.mean(flowers.generate("tulip", example_tulip(), (80, 80), seed=0, num_images=3), axis=0)
    assert made[20:30, 34:46].mean((0, 1)).argmax() == 0 and made[50:, :25].mean((0, 1)).argmax() == 2


def test_a_weak_control_does_not_leave_the_picture_blank():
    pipe, edges = mc.load("flowers", "cpu"), mc.extract_control(example_photo(square=True), "canny", (56, 56))
    made = pipe.generate("sunflower", {"canny": edges}, strength=0.1, seed=0, num_images=4)
    assert np.mean([np.asarray(mc.extract_control(picture, "canny")) > 0 for picture in made]) > 0.08
    assert [pipe.card.sampling(strength).min_p for strength in (0, 0.5, 1, 2)] == [
        0.001,
        0.15 / 16,
        0.15,
        0.15,
    ]

"""The bundled scene models and the judge: several controls, text, redrawing, sizes and the ramp."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import minicontrolar as mc
from minicontrolar.common.tensors import to_tensor
from minicontrolar.controls import ramp
from minicontrolar.datasets import Scenes
from minicontrolar.datasets.base import random_size
from minicontrolar.metrics import consistency
from minicontrolar.metrics.evaluation import evaluate
from minicontrolar.metrics.judge import read_scene
from minicontrolar.metrics.scores import measured, object_scores
from minicontrolar.orders import ORDERS, on_fixed_grid, raster
from minicontrolar.pipeline.masks import outside, read_mask
from minicontrolar.sampling import FREE
from minicontrolar.variants.foresight import hue_map

SCENE = mc.scene(1, (64, 48))


@pytest.fixture(scope="module")
def pipe():
    return mc.load("scenes", "cpu")


def pixels(pipe, *arguments, **settings):
    return pipe.generate(*arguments, seed=0, **settings)[0].tobytes()


@pytest.mark.parametrize("size", [(48, 48), (128, 64), (60, 110)])
def test_the_judge_reads_true_scenes(size):
    scenes = [mc.scene(number, size) for number in range(12)]
    images = [scene.image for scene in scenes]
    assert [[name for name, _ in read_scene(image).layout] for image in images] == [s.labels for s in scenes]
    assert consistency(images, [s.control("seg") for s in scenes], "seg") > 90
    assert consistency(images, [s.control("depth") for s in scenes], "depth") < 5
    assert (
        measured(object_scores(images[1:] + images[:1], Scenes().examples(range(12), size), "seg"), 12)[
            "objects"
        ]
        < 20
    )
    assert read_scene(Image.new("RGB", size, "#aaa")).layout == []


@pytest.mark.parametrize(
    "kind, score",
    [("canny", "f1"), ("softedge", "ssim"), ("lineart", "ssim"), ("depth", "rmse"), ("seg", "miou")],
)
def test_each_control_places_the_captions_objects(pipe, kind, score):
    scores = evaluate(pipe, Scenes(), (64, 48), count=12, realism=False, kind=kind)
    gain = scores[score] - scores[f"{score}_wrong_control"]
    assert scores["objects"] >= 75 and (-gain if kind == "depth" else gain) > 5


def test_text_alone_gives_the_colours(pipe):
    made = pipe.generate("a red cube and a blue sphere", seed=0, num_images=12)
    colours = [{name.split()[0] for name, _ in read_scene(image).layout} for image in made]
    assert colours.count({"red", "blue"}) >= 8


def test_each_of_several_controls_has_its_own_strength(pipe):
    depth, seg = {"depth": SCENE.control("depth")}, {"seg": mc.scene(2, SCENE.size).control("seg")}
    both, alone = pixels(pipe, "red cube", depth | seg), pixels(pipe, "red cube", depth)
    assert both == pixels(pipe, "red cube", seg | depth, strength={"seg": 1}) and both != alone
    assert pixels(pipe, "red cube", depth | seg, strength={"seg": 0}) == alone
    assert pixels(pipe, "red cube", depth | seg, strength=0) == pixels(pipe, "red cube", size=SCENE.size)
    for strong, weak in ((depth, seg), (seg, depth)):
        made = pipe.generate(None, depth | seg, strength={next(iter(weak)): 0.1}, seed=0, num_images=4)
        masks = {"depth": SCENE.control("seg"), "seg": seg["seg"]}
        near, far = (consistency(made, 4 * [masks[next(iter(x))]], "seg") for x in (strong, weak))
        assert near > far + 10


def test_the_command_line_reaches_several_controls_and_redrawing(pipe, command):
    SCENE.image.save("old.png")
    Image.linear_gradient("L").save("mask.png")
    line = (
        "generate --model scenes --prompt cube --scene 1 --kind depth,seg --strength 0.9 --strength seg=0.4"
    )
    assert (
        command(
            *f"{line} --size 64x48 --redraw old.png --mask mask.png --seed 0 --device cpu -o a.png".split()
        )[0]
        == 0
    )
    maps, strength = {kind: SCENE.control(kind) for kind in ("depth", "seg")}, {"depth": 0.9, "seg": 0.4}
    assert Image.open("a.png").tobytes() == pixels(
        pipe, "cube", maps, strength=strength, redraw="old.png", mask="mask.png"
    )


def test_redrawing_changes_one_object_and_no_pixel_outside_the_mask(pipe):
    (_, (x0, y0, x1, y1)), (kept, _) = SCENE.layout
    mask = Image.new("L", SCENE.size)
    ImageDraw.Draw(mask).rectangle([64 * x0 - 2, 48 * y0 - 2, 64 * x1 + 1, 48 * y1 + 1], 255)
    prompt, control = f"a red cylinder and a {kept}", {"canny": SCENE.control("canny")}
    (made,) = pipe.generate(prompt, control, redraw=SCENE.image, mask=mask, seed=3)
    same = np.asarray(mask) == 0
    assert np.array_equal(np.asarray(made)[same], np.asarray(SCENE.image)[same]) and made.info["seed"] == 3
    assert [name.split()[0] for name, _ in read_scene(made).layout] == ["red", kept.split()[0]]
    assert pixels(pipe, redraw=SCENE.image, mask=Image.new("L", (9, 9))) == SCENE.image.tobytes()
    assert pixels(pipe, redraw=SCENE.image, mask=Image.new("1", (9, 9), 1)) == pixels(pipe, size=SCENE.size)


def test_masks_as_people_save_them():
    inside = np.zeros((20, 30), np.uint8)
    inside[4:12, 10:20] = 1
    forms = [255 * inside, inside, inside > 0, 40000 * inside.astype(np.uint16)]
    forms += [
        inside[..., None] * np.uint8(ink) for ink in ([255, 0, 0], [0, 0, 0, 255], [255, 255, 255, 128])
    ]
    for form in forms:
        assert np.array_equal(read_mask(Image.fromarray(form), (30, 20)), 255 * inside)


@given(width=st.integers(1, 30), height=st.integers(1, 30), x=st.integers(0, 29), y=st.integers(0, 29))
def test_a_masked_pixel_frees_just_its_own_token(width, height, x, y):
    mask, (x, y) = Image.new("L", (width, height)), (x % width, y % height)
    mask.putpixel((x, y), 255)
    tokens = torch.zeros(1, -(-height // 4), -(-width // 4), dtype=torch.long)
    assert (outside(tokens, mask, 4) == FREE).nonzero().tolist() == [[0, y // 4, x // 4]]


@given(seed=st.integers(0, 999), step=st.sampled_from([4, 8]), tokens=st.integers(144, 1100))
def test_sizes_keep_to_their_range_and_their_budget(seed, step, tokens):
    width, height = random_size(np.random.default_rng(seed), (48, 128), step, 16 * tokens)
    assert width * height <= 16 * tokens and all(
        48 <= side <= 128 and side % step == 0 for side in (width, height)
    )


@pytest.mark.parametrize("order", ORDERS)
@given(rows=st.integers(1, 6), columns=st.integers(1, 6))
def test_a_fixed_grid_is_true_at_its_own_width(order, rows, columns):
    plan = ORDERS[order](rows, columns)
    assert torch.equal(on_fixed_grid(plan, columns).positions, plan.positions)


def test_a_fixed_grid_hides_the_width():
    wide, tall = (on_fixed_grid(raster(*grid), 4).positions.tolist() for grid in ((2, 3), (3, 2)))
    assert wide == tall == [[-1, -1], [0, 0], [0, 1], [0, 2], [0, 3], [1, 0]]


@given(width=st.integers(5, 300), height=st.integers(1, 9))
def test_the_ramp_falls_from_white_to_black_in_squares(width, height):
    values = np.asarray(ramp((width, height))).astype(int)
    assert values.shape == (height, width) and (values == values[0]).all()
    assert (values[0, 0], values[0, -1]) == (255, 0)
    assert np.nonzero(np.diff(values[0]))[0].tolist() == list(range(3, width - 1, 4))


def test_the_ramp_model_makes_its_own_ramp_and_needs_it():
    pipe, size = mc.load("scenes-ramp", "cpu"), (52, 48)  # it trained on multiples of 8
    assert pixels(pipe, size=size) == pixels(pipe, None, {"ramp": ramp((64, 64))}, size)
    mended, sheared = (
        evaluate(pipe, Scenes(), size, 24, realism=False, strength=s)["roughness"] for s in (1, 0)
    )
    assert mended < 1.2 and sheared > 1.4


@pytest.mark.parametrize("name", ["scenes-mamba", "scenes-tiny"])
def test_either_backbone_follows_edges(name):
    scores = evaluate(mc.load(name, "cpu"), Scenes(), (48, 48), count=8, realism=False)
    assert scores["f1"] > 50 > 2 * scores["f1_wrong_control"]


def test_each_colour_has_its_own_hue_and_the_floor_none():
    order = ["red", "yellow", "green", "cyan", "blue", "purple"]
    for scene in map(mc.scene, range(10)):
        present = hue_map(to_tensor([scene.image]), 4)[0].flatten(1).any(1).tolist()
        assert present == [colour in scene.caption for colour in order]

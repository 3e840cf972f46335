"""The colour control, and maps made like people's drawings."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import minicontrolar as mc
from minicontrolar.controls.drawings import sketch, strokes
from minicontrolar.course import example_photo
from minicontrolar.datasets.colour_names import main_colour
from minicontrolar.variants.blending import mixture
from minicontrolar.variants.colour import spread


def test_a_thin_stroke_keeps_its_colour_as_it_shrinks():
    page = Image.new("RGBA", (1000, 1000), (255, 255, 255, 0))
    ImageDraw.Draw(page).line((100, 505, 900, 505), (200, 30, 40, 128), 3)
    read = np.asarray(mc.read_control(page, "color", (100, 100)))
    assert read[50, 50].tolist() == [200, 30, 40, 255] and not read[:48].any()


def test_a_photos_colours_do_not_depend_on_its_size():
    large = mc.extract_control(example_photo(), "colour").copy().resize((128, 96))
    assert np.abs(np.int16(large) - mc.extract_control(example_photo(), "colour", (128, 96))).mean() < 2


def test_paint_fills_its_region_and_stops_at_a_slanted_line():
    paint, lines = torch.zeros(1, 4, 10, 10), torch.eye(10)[None, None]
    paint[0, :, 8, 1] = torch.tensor([1.0, 0, 0, 1])
    red, green, _, alpha = spread(paint, lines)[0]
    assert torch.equal(alpha > 0, torch.ones(10, 10).tril().bool()) and red.equal(alpha) and not green.any()


def test_colours_add_to_a_shape_and_shapes_compete():
    assert mixture({"canny": 1, "colour": 1}) == {("canny", "colour"): 1}
    assert mixture({"canny": 0.5, "colour": 1}) == {("canny", "colour"): 0.5, ("colour",): 0.5}
    assert mixture({"canny": 3, "depth": 1}) == {("canny",): 0.75, ("depth",): 0.25}


def test_colours_alone_give_petals_and_not_a_blur():
    pipe, colours = mc.load("flowers", "cpu"), mc.extract_control(example_photo(), "colour", (64, 48))
    made = pipe.generate("dandelion", {"colour": colours}, seed=0, num_images=4)
    assert np.mean([np.asarray(mc.extract_control(picture, "canny")) > 0 for picture in made]) > 0.1
    settings = vars(pipe.card.defaults_without_control)
    assert pipe.generate("dandelion", {"colour": colours}, seed=0, num_images=4, **settings) == made
    no_lines = {"canny": Image.new("L", colours.size, 255), "colour": colours}
    assert pipe.generate("dandelion", no_lines, seed=0, num_images=4) == made


@given(size=st.tuples(st.integers(1, 60), st.integers(1, 60)), seed=st.integers(0, 99), blank=st.booleans())
def test_drawings_fit_any_photo(size, seed, blank):
    photo, rng = (
        Image.new("RGB", size) if blank else example_photo().resize(size),
        np.random.default_rng(seed),
    )
    lines, paint = sketch(photo, rng), np.asarray(strokes(photo, rng))
    assert lines.size == size and {*np.unique(lines)} <= {0, 255}
    assert paint[..., 3].max() == 255 and not paint[paint[..., 3] == 0].any()


@pytest.mark.parametrize(
    "name, ink",
    [("red", "#d01020"), ("yellow", "gold"), ("pink", "hotpink"), ("white", "snow"), ("", "green")],
)
def test_a_flowers_colour_is_named_and_its_leaves_are_not(name, ink):
    photo = Image.new("RGB", (60, 60), "darkgreen")
    ImageDraw.Draw(photo).circle((30, 30), 12, ink)
    assert main_colour(photo) == name

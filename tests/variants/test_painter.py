"""The paint that the program adds: a backdrop, and a dab on the subject."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

import minicontrolar as mc
from minicontrolar.datasets import Scenes
from minicontrolar.datasets.samples import example_outline, example_sketch, example_tulip
from minicontrolar.recipes import RECIPES
from minicontrolar.variants.guidance import PromptGuidance
from minicontrolar.variants.painter import painted, with_paint

SIZE = (60, 60)
BLANK = Image.new("RGBA", SIZE)
CLOSE_UP = ImageOps.expand(Image.new("L", (58, 58)), 1, 255)
GARDEN = PromptGuidance(strength=0.5, backdrop=0.7, dab=0.45)


def paint_for(edges, paint, subject=("", ""), seed=0):
    return painted({"canny": edges, "colour": paint}, edges.size, subject, seed, GARDEN)


def batch_for(edges, seeds):
    subjects = [("roses", "")] * len(seeds)
    return with_paint([{"canny": edges}], GARDEN, {"canny": 0.5}, ["canny", "colour"], SIZE, subjects, seeds)


def ring(end=330):
    """On a stem, and with a gap."""
    page = Image.new("L", SIZE)
    ImageDraw.Draw(page).arc((16, 11, 44, 39), 320, 320 + end, 255)
    ImageDraw.Draw(page).line((30, 39, 30, 59), 255)
    return page


def dab(x, y):
    page = BLANK.copy()
    page.paste((200, 0, 0, 255), (x - 1, y - 1, x + 2, y + 2))
    return page


def test_it_lies_on_both_sides_of_a_stem_and_keeps_the_flowers_paint():
    paint = paint_for(ring(), dab(30, 25), ("roses", "yellow"))
    assert [paint.getpixel(at)[3] for at in [(0, 0), (22, 55), (38, 55)]] == [255] * 3
    assert paint.getpixel((30, 55)) == paint.getpixel((24, 25)) == (0, 0, 0, 0)
    assert paint.getpixel((30, 25)) == (200, 0, 0, 255)


@pytest.mark.parametrize(
    "edges, paint",
    [(ring(), dab(3, 3)), (CLOSE_UP, BLANK), (ring(end=90), BLANK), (Image.new("L", SIZE), BLANK)],
    ids=["the user's background", "a close-up", "nothing closed", "no lines"],
)
def test_there_is_none(edges, paint):
    assert paint_for(edges, paint) == paint


@given(size=st.tuples(st.integers(1, 70), st.integers(1, 70)), seed=st.integers(0, 2**31))
def test_it_never_covers_a_line(size, seed):
    edges = ring().resize(size, Image.Resampling.NEAREST)
    paint = np.asarray(paint_for(edges, Image.new("RGBA", size), ("roses", ""), seed))
    assert not paint[np.asarray(edges) > 0].any()


def test_it_depends_on_the_seed_and_not_on_the_batch():
    (batch, _, strengths), ((alone,), _, _) = batch_for(ring(), [4, 5, 10]), batch_for(ring(), [10])
    assert batch[2] == alone and batch[0] != alone and strengths == {"canny": 0.5, "colour": 0.5}


def test_a_close_up_gets_no_paint_and_is_still_shared_by_the_batch():
    assert batch_for(CLOSE_UP, [4, 5, 10]) == ([{"canny": CLOSE_UP}], GARDEN, {"canny": 0.5})


def test_a_red_tulip_is_red_and_its_background_is_not():
    pipe, lines = mc.load("flowers", "cpu"), {"canny": example_tulip()["canny"]}

    def redness(**settings):
        pixels = np.int16(pipe.generate("red tulip", lines, (64, 64), seed=0, num_images=6, **settings))
        is_red = pixels[..., 0] > pixels[..., 1] + 40
        return is_red[:, 14:26, 28:36].mean(), is_red[..., np.r_[:22, 52:64]].mean()

    flower, background = redness()
    assert flower > 0.5 and background < 0.01 and redness(backdrop=0, dab=0)[1] > 0.1


@given(size=st.tuples(st.integers(40, 200), st.integers(40, 200)), share=st.floats(0.3, 0.75))
def test_a_lone_flower_has_leaves_around_its_share_of_the_page_and_a_ring_of_its_colour(size, share):
    page = np.int16(painted({}, size, ("roses", "red"), 5, replace(GARDEN, backdrop=share)))
    is_painted, is_red = page[..., 3] > 0, page[..., 0] > page[..., 1] + 100
    assert is_painted[0, 0] and not is_painted[size[1] // 2, size[0] // 2]
    assert (is_painted & ~is_red).mean() == pytest.approx(1 - share, abs=0.05)
    assert is_red.mean() == pytest.approx(0.38 * share, abs=0.05)


def test_a_colour_word_alone_gives_a_flower_and_not_a_flood():
    pipe = mc.load("flowers", "cpu")

    def yellowness(**settings):
        pixels = np.int16(pipe.generate("yellow dandelion", size=(64, 64), seed=0, num_images=5, **settings))
        is_yellow = (pixels[..., 0] > 150) & (pixels[..., 0] > pixels[..., 2] + 80)
        return is_yellow[:, 24:40, 24:40].mean(), is_yellow[:, np.r_[:8, 56:64]][..., np.r_[:8, 56:64]].mean()

    middle, corners = yellowness()
    assert middle > 0.7 and corners < 0.05 and yellowness(backdrop=0, dab=0)[1] > 0.3


@pytest.mark.parametrize("prompt, gets_one", [(None, False), ("tulip", True), ("red", True)])
def test_with_no_control_only_a_prompt_brings_paint(prompt, gets_one):
    generate = partial(mc.load("flowers", "cpu").generate, prompt, size=(24, 24), seed=0)
    assert (generate() != generate(backdrop=0, dab=0)) == gets_one


def test_a_sunflower_alone_has_a_dark_eye_among_yellow_petals():
    pixels = np.int16(mc.load("flowers", "cpu").generate("sunflower", size=(64, 64), seed=0, num_images=4))
    assert pixels[:, 28:36, 28:36, 1].mean() < 80 < 140 < pixels[:, 28:36, np.r_[12:18, 46:52], 1].mean()


def shirts(prompt, **settings):
    """The colour of each one's chest."""
    lines = {"canny": example_outline("T-Shirt")}
    made = mc.load("clothes", "cpu").generate(prompt, lines, (48, 48), seed=0, num_images=4, **settings)
    return np.int16(made)[:, 16:36, 18:30].mean((1, 2))


@pytest.mark.parametrize(
    "prompt, channel", [("red T-shirt", 0), ("a green t-shirt", 1), ("Blue T-Shirts", 2)]
)
def test_a_garment_takes_a_colour_word_that_the_generator_never_learned(prompt, channel):
    colours = shirts(prompt)
    assert (colours.argmax(1) == channel).all() and np.ptp(colours, axis=1).min() > 35


def test_a_dab_finds_room_between_close_lines():
    stripes = np.zeros(SIZE, np.uint8)
    stripes[10:50:3, 10:50] = stripes[10:50, [10, 49]] = 255
    paint = np.asarray(paint_for(Image.fromarray(stripes), BLANK, ("", "red")))
    assert (paint[..., 0] > 150).sum() > 200


def test_a_bare_garment_takes_its_colour_from_the_seed():
    blue, red, green, pink = shirts("T-Shirt")
    assert [red.argmax(), green.argmax(), blue.argmax()] == [0, 1, 2] and pink[2] > red[2] + 50


@pytest.mark.parametrize("control", [None, {"canny": example_sketch(16)}], ids=["no lines", "many lines"])
def test_a_garment_with_no_plain_outline_is_painted_only_if_a_colour_is_named(control):
    generate = partial(mc.load("clothes", "cpu").generate, control=control, size=(48, 48), seed=0)
    assert generate("Dress") == generate("Dress", dab=0) != generate("red Dress")


def test_colour_words_are_those_that_the_classes_come_in():
    assert mc.load("clothes", "cpu").prompts.subject("gray pants") == ("Pants", "grey")
    with pytest.raises(mc.InputError, match="one colour: red, orange, yellow, pink, purple, white.$"):
        mc.load("flowers", "cpu").label("blue rose")


def test_redrawing_adds_no_colour_that_was_not_named():
    pipe, lines = mc.load("clothes", "cpu"), {"canny": example_outline("T-Shirt")}
    half = Image.linear_gradient("L").resize((32, 32))
    redraw = partial(pipe.generate, control=lines, seed=0, redraw=Image.new("RGB", (32, 32)), mask=half)
    assert redraw("T-Shirt") == redraw("T-Shirt", dab=0) != redraw("red T-Shirt")


@pytest.mark.parametrize("name", ["flowers", "clothes"])
@pytest.mark.parametrize("part", ["defaults", "defaults_without_control"])
def test_a_new_model_gets_the_paint_only_for_our_classes(name, part):
    pipe, data = mc.load(name, "cpu"), Scenes(4)
    own = getattr(pipe.card, part)
    for recipe in (RECIPES[name], RECIPES["default"].like(pipe)):
        data.classes = pipe.classes[:2]
        assert getattr(recipe.card(data), part) == own and own.dab
        data.classes = [pipe.classes[0], "dogs"]
        assert getattr(recipe.card(data), part) == replace(own, backdrop=0, dab=0)

"""The backdrop behind a subject that stands alone."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

import minicontrolar as mc
from minicontrolar.datasets.samples import example_tulip
from minicontrolar.recipes import RECIPES
from minicontrolar.variants.backdrop import lone_flower, painted, with_backdrops

SIZE = (60, 60)
BLANK = Image.new("RGBA", SIZE)
CLOSE_UP = ImageOps.expand(Image.new("L", (58, 58)), 1, 255)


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
    paint = painted(ring(), dab(30, 25), 0.7, seed=0)
    assert [paint.getpixel(at)[3] for at in [(0, 0), (22, 55), (38, 55)]] == [255] * 3
    assert paint.getpixel((30, 55)) == paint.getpixel((24, 25)) == (0, 0, 0, 0)
    assert paint.getpixel((30, 25)) == (200, 0, 0, 255)


@pytest.mark.parametrize(
    "edges, paint",
    [(ring(), dab(3, 3)), (CLOSE_UP, BLANK), (ring(end=90), BLANK), (Image.new("L", SIZE), BLANK)],
    ids=["the user's background", "a close-up", "nothing closed", "no lines"],
)
def test_there_is_none(edges, paint):
    assert painted(edges, paint, 0.7, seed=0) == paint


@given(size=st.tuples(st.integers(1, 70), st.integers(1, 70)), seed=st.integers(0, 2**31))
def test_it_never_covers_a_line(size, seed):
    edges = ring().resize(size, Image.Resampling.NEAREST)
    paint = np.asarray(painted(edges, Image.new("RGBA", size), 0.7, seed))
    assert not paint[np.asarray(edges) > 0].any()


def test_it_depends_on_the_seed_and_not_on_the_batch():
    batch, strengths = with_backdrops([{"canny": ring()}], {"canny": 0.5}, [4, 5, 10], 0.7)
    (alone,), _ = with_backdrops([{"canny": ring()}], {"canny": 0.5}, [10], 0.7)
    assert batch[2] == alone and batch[0] != alone and strengths == {"canny": 0.5, "colour": 0.5}


def test_a_map_that_gets_none_is_still_shared_by_the_batch():
    maps, _ = with_backdrops([{"canny": CLOSE_UP}], {"canny": 1}, [4, 5, 10], 0.7)
    assert maps == [{"canny": CLOSE_UP, "colour": BLANK}]


def test_a_red_tulip_is_red_and_its_background_is_not():
    pipe, lines = mc.load("flowers", "cpu"), {"canny": example_tulip()["canny"]}

    def redness(**settings):
        pixels = np.int16(pipe.generate("red tulip", lines, (64, 64), seed=0, num_images=6, **settings))
        is_red = pixels[..., 0] > pixels[..., 1] + 40
        return is_red[:, 14:26, 28:36].mean(), is_red[..., np.r_[:22, 52:64]].mean()

    flower, background = redness()
    assert flower > 0.5 and background < 0.01 and redness(backdrop=0)[1] > 0.1


@given(size=st.tuples(st.integers(40, 200), st.integers(40, 200)), share=st.floats(0.1, 0.75))
def test_a_lone_flower_has_leaves_around_its_share_of_the_page_and_a_ring_of_its_colour(size, share):
    page = np.int16(lone_flower(size, share, "red", seed=5))
    is_painted, is_red = page[..., 3] > 0, page[..., 0] > page[..., 1] + 100
    assert is_painted[0, 0] and not is_painted[size[1] // 2, size[0] // 2]
    assert (is_painted & ~is_red).mean() == pytest.approx(1 - share, abs=0.05)
    assert is_red.mean() == pytest.approx(share / 10, abs=0.02)


def test_a_colour_word_alone_gives_a_flower_and_not_a_flood():
    pipe = mc.load("flowers", "cpu")

    def yellowness(**settings):
        pixels = np.int16(pipe.generate("yellow dandelion", size=(64, 64), seed=0, num_images=5, **settings))
        is_yellow = (pixels[..., 0] > 150) & (pixels[..., 0] > pixels[..., 2] + 80)
        return is_yellow[:, 24:40, 24:40].mean(), is_yellow[:, np.r_[:8, 56:64]][..., np.r_[:8, 56:64]].mean()

    middle, corners = yellowness()
    assert middle > 0.7 and corners < 0.05 and yellowness(backdrop=0)[1] > 0.3


@pytest.mark.parametrize("prompt, gets_one", [(None, False), ("tulip", False), ("red daisy", True)])
def test_with_no_control_only_a_colour_word_brings_a_backdrop(prompt, gets_one):
    generate = partial(mc.load("flowers", "cpu").generate, prompt, size=(24, 24), seed=0)
    assert (generate() != generate(backdrop=0)) == gets_one


@pytest.mark.parametrize("part", ["defaults", "defaults_without_control"])
def test_a_fine_tuned_model_inherits_the_garden_only_for_the_same_classes(part):
    pipe, recipe = mc.load("flowers", "cpu"), RECIPES["flowers"]
    own = getattr(pipe.card, part)
    assert own == getattr(recipe, part) == getattr(recipe.like(pipe, pipe.classes), part) and own.backdrop
    assert getattr(recipe.like(pipe, ["cats", "dogs"]), part) == replace(own, backdrop=0)

"""More photos from few, and photos at the detail that a size needs."""

import numpy as np
import pytest
from helpers import TINY
from PIL import Image

from minicontrolar.common.prompts import COLOUR_WORDS
from minicontrolar.datasets import Example, Scenes, open_dataset
from minicontrolar.datasets.augment import Recoloured, augmented, recoloured
from minicontrolar.datasets.colour_names import main_colour

FLOWER = Image.new("RGB", (48, 32), (40, 110, 40))
FLOWER.paste((230, 200, 20), (12, 6, 36, 26))


@pytest.mark.parametrize("colour", COLOUR_WORDS)
def test_the_flower_changes_its_colour_and_the_leaves_do_not(colour):
    repainted = recoloured(FLOWER, "yellow", colour)
    assert main_colour(repainted) == colour
    assert np.abs(np.subtract(repainted.getpixel((3, 3)), (40, 110, 40))).max() <= 1


@pytest.mark.parametrize("colour", [colour for colour in COLOUR_WORDS if colour != "white"])
def test_a_white_flower_is_repainted_and_a_white_sky_is_not(colour):
    daisy = recoloured(FLOWER, "yellow", "white")
    repainted = recoloured(daisy, "white", colour)
    assert main_colour(repainted) == colour
    assert np.abs(np.subtract(repainted.getpixel((3, 3)), (40, 110, 40))).max() <= 1
    daisy.paste((235, 235, 240), (0, 0, 48, 8))
    assert np.abs(np.int16(recoloured(daisy, "white", colour)) - daisy).max() <= 1


def test_a_repainted_photo_always_has_its_colour_in_the_prompt():
    recipe = TINY.changed(["colour_words=true", "augment=true", "recolour=1"])
    task, rng = recipe.new_task(Scenes(4), TINY.new_tokenizer()), np.random.default_rng(0)
    for _ in range(20):
        example = augmented(Example(FLOWER, 0, ""), rng, recolour=1)
        assert isinstance(example, Recoloured) and example.image.size == FLOWER.size
        colour = task.label(example, rng) // (task.generator.no_prompt + 1)
        assert COLOUR_WORDS[colour - 1] == main_colour(example.image) != "yellow"


def test_a_bare_class_is_as_common_for_a_clear_subject_as_for_none():
    task = TINY.changed(["colour_words=true"]).new_task(Scenes(4), TINY.new_tokenizer())
    rng, leaves = np.random.default_rng(0), Image.new("RGB", (48, 32), (40, 110, 40))
    clear, unclear = ([task.label(Example(x, 0, ""), rng) for _ in range(500)] for x in (FLOWER, leaves))
    assert clear.count(0) == pytest.approx(unclear.count(0), abs=40)
    assert {*unclear} == {0, task.generator.no_prompt}


def test_pictures_that_bring_their_own_maps_are_not_tilted():
    data = Scenes(4)
    plain, asked = (
        TINY.changed(["kind=seg", f"augment={x}"]).new_task(data, TINY.new_tokenizer())
        for x in ("false", "true")
    )
    loaded = [task.load(data.examples([0], (16, 16)), np.random.default_rng(0)) for task in (plain, asked)]
    assert all(a.equal(b) for a, b in zip(*loaded))


def test_a_large_picture_keeps_the_photos_fine_detail(tmp_path):
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (600, 150))
    for number in range(4):
        Image.fromarray(np.roll(stripes, number, 1)).save(tmp_path / f"{number}.png")
    assert np.asarray(open_dataset(tmp_path).example(0, (512, 512)).image).std() > 90

from dataclasses import replace

import pytest
import torch
from helpers import TINY
from hypothesis import given
from hypothesis import strategies as st

import minicontrolar as mc
from minicontrolar.common.pretrained import t5_encoder
from minicontrolar.common.prompts import ASIDES, COLOUR_WORDS, Prompts, split_words
from minicontrolar.datasets import Scenes, open_dataset
from minicontrolar.recipes import run_recipe
from minicontrolar.variants.text import TextEncoder, WordFinder

WORDS = Prompts("words", [], *Scenes().vocabulary())
T5 = "google/flan-t5-small"


@pytest.mark.parametrize(
    "typed",
    [
        "A Red cube, and a BLUE sphere!",
        "red cube;blue sphere.",
        " the red\u00a0cube &\n“blue-sphere”",
        "ｒｅｄ cube blue_sphere",
    ],
)
def test_case_and_punctuation_do_not_matter(typed):
    assert WORDS.label(typed) == WORDS.label("a red cube and a blue sphere") == [1, 8, 3, 7, 0, 0]


@given(seed=st.integers(0, 10**6))
def test_every_caption_is_in_the_vocabulary(seed):
    scene = mc.scene(seed)
    assert [WORDS.words[i - 1] for i in WORDS.label(scene.caption) if i] == " ".join(scene.labels).split()


@given(text=st.text(max_size=30))
def test_any_text_is_read_whole_or_refused(text):
    try:
        assert sum(map(bool, WORDS.label(text))) == sum(word not in ASIDES for word in split_words(text))
    except mc.InputError as error:
        assert "Its words are" in str(error)


@pytest.mark.parametrize(
    "prompt, cause",
    [
        ("a pink cube", "'pink'. Its words are: red, green, .*cylinder, a, an"),
        ("red cube " * 4, "at most 6 words"),
    ],
)
def test_a_prompt_that_cannot_be_read_is_refused(prompt, cause):
    with pytest.raises(mc.InputError, match=cause):
        WORDS.label(prompt)


def test_the_encoder_knows_word_order_and_ignores_padding():
    torch.manual_seed(0)
    encoder = TextEncoder("words", 9, 16)
    both = encoder(torch.tensor([[1, 8, 3, 7, 0], [3, 8, 1, 7, 0], [1, 8, 0, 0, 0]]))
    assert (both[0] - both[1]).abs().max() > 0.01
    torch.testing.assert_close(encoder(torch.tensor([[1, 8]]))[0], both[2])


def test_cells_find_nothing_in_padding_or_in_an_empty_prompt():
    encoder, finder, control = TextEncoder("words", 9, 16), WordFinder(8, 16), torch.randn(1, 5, 8)
    found = finder(control, *encoder.read(torch.tensor([[1, 8, 3, 7], [1, 8, 0, 0], [0, 0, 0, 0]])))
    torch.testing.assert_close(finder(control, *encoder.read(torch.tensor([[1, 8]])))[0], found[1])
    assert found[0].any() and not found[2].any()


def test_a_folders_class_names_become_its_vocabulary(photos, tmp_path):
    (photos / "cats").rename(photos / "Crème cats")
    run_recipe(TINY.changed(["text=words"]), open_dataset(photos), tmp_path / "run", device="cpu")
    assert mc.load(tmp_path / "run").label("CRE\u0300ME dogs") == [2, 3]


def test_a_frozen_t5_trains_saves_and_reads_any_words(tmp_path):
    try:
        t5 = t5_encoder(T5, torch.device("cpu"))
    except mc.InputError:
        pytest.skip(f"{T5} cannot be fetched")
    before, data = t5.shared.weight.clone(), Scenes(20)
    data.held_out = range(4)
    recipe = replace(TINY.changed([f"text={T5}"]), generator_budget=replace(TINY.generator_budget, steps=4))
    run_recipe(recipe, data, tmp_path / "run", device="cpu")
    assert (
        torch.equal(t5.shared.weight, before)
        and (tmp_path / "run/generator.safetensors").stat().st_size < 1e6
    )
    pipe = mc.load(tmp_path / "run", "cpu")
    labels = torch.tensor(
        [pipe.label(text) for text in ("A crimson ball", "two cubes on a grey floor", None)]
    )
    vectors = pipe.generator.condition(labels, None, (1, 1)).prompt
    assert vectors.isfinite().all() and (vectors[0] - vectors[1]).abs().max() > 0.01
    torch.testing.assert_close(
        pipe.generator.condition(labels[:1], None, (1, 1)).prompt[0], vectors[0], atol=1e-4, rtol=1e-3
    )
    assert pipe.generate("a crimson ball", size=(8, 8))[0].size == (8, 8)
    with pytest.raises(mc.InputError, match="at most 120"):
        pipe.generate("cube " * 200)


def test_a_folder_that_is_no_t5_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(mc.InputError, match="not a T5"):
        TextEncoder(str(tmp_path), 0, 16)


CLASSES = Prompts("", ["daisy", "roses", "T-Shirt", "red panda"], colours=COLOUR_WORDS)


@pytest.mark.parametrize(
    "typed, name, colour",
    [
        ("a photo of a yellow rose", "roses", "yellow"),
        ("Rose", "roses", ""),
        ("white daisies", "daisy", "white"),
        ("Close-up of a beautiful daisy, pink, in a field!", "daisy", "pink"),
        ("a red t shirt", "T-Shirt", "red"),
        ("Red Pandas", "red panda", ""),
        ("a photo of a red panda", "red panda", ""),
        ("purple flowers", None, "purple"),
        ("a flower", None, ""),
    ],
)
def test_everyday_prompts_name_a_class_and_a_colour(typed, name, colour):
    number = CLASSES.classes.index(name) if name else 4
    assert CLASSES.label(typed) == number + 5 * ["", *COLOUR_WORDS].index(colour)


@pytest.mark.parametrize(
    "typed", ["a photo of a cat", "blue rose", "not a rose", "rose and daisy", "red white rose"]
)
def test_what_a_class_model_cannot_draw_is_refused_with_what_it_can(typed):
    with pytest.raises(mc.InputError, match="daisy, roses.*one colour: red, orange"):
        CLASSES.label(typed)


def test_a_text_model_passes_over_asides_and_plurals():
    assert WORDS.label("a nice photo of red cubes") == WORDS.label("red cube")


def test_a_t5_folder_with_only_bin_weights_opens(tmp_path):
    library = pytest.importorskip("transformers")
    t5 = library.T5EncoderModel(
        library.T5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    )
    t5.config.save_pretrained(tmp_path)
    torch.save(t5.state_dict(), tmp_path / "pytorch_model.bin")
    assert torch.equal(t5_encoder(str(tmp_path), torch.device("cpu")).shared.weight, t5.shared.weight)

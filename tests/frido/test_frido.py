"""Frido's parts, on small random networks."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import GPUS, TINY_FRIDO, same_weights
from hypothesis import given
from hypothesis import strategies as st

import minicontrolar as mc
from minicontrolar import training
from minicontrolar.common.layers import rms_norm
from minicontrolar.datasets import Scenes
from minicontrolar.experiments.benchmark.diffusion import authors_way
from minicontrolar.frido import blocks, diffusion
from minicontrolar.frido.conditions import KINDS, SYMBOLS
from minicontrolar.frido.diffusion import ALPHA_BAR, Denoising, T, ddim_step, timesteps
from minicontrolar.pipeline.conditions import condition_of
from minicontrolar.recipes import run_recipe
from minicontrolar.training import loop
from minicontrolar.training.batches import batches
from minicontrolar.training.denoiser import DenoiserTask
from minicontrolar.training.tokenizer import TokenizerTask

BOX = (0.1, 0.4, 0.4, 0.8)
LINK = ("red cube", "left of", "blue sphere")


def random_frido(*settings):
    torch.manual_seed(0)
    recipe = TINY_FRIDO.changed(settings)
    pipe = recipe.new_pipeline(recipe.new_tokenizer().eval(), recipe.card(Scenes(8)))
    for weight in pipe.denoiser.eval().requires_grad_(False).parameters():  # none stays zero
        weight += 0.02 * torch.randn_like(weight)
    return pipe


@pytest.fixture(scope="module")
def pipe():
    return random_frido()


def symbols(pipe, **condition):
    names = {row: symbol for symbol, row in pipe.vocabulary.rows.items()}
    rows = pipe.tokens(**condition)[1:, :SYMBOLS].long().tolist()
    return [dict(names[number] for number in row if number) for row in rows if row[0]]


def test_the_schedule_has_the_authors_values():
    assert ALPHA_BAR[[0, 499, 999]].tolist() == pytest.approx([0.9985, 0.151077, 6.68665e-4], rel=1e-5)


@given(steps=st.integers(1, T))
def test_any_number_of_steps_starts_at_pure_noise_and_falls(steps):
    times = timesteps(steps)
    assert len(set(times)) == steps and times == sorted(times, reverse=True)
    assert times[0] == T - 1 and times[-1] >= 0


@pytest.mark.parametrize("steps, eta", [(1, 0), (10, 0), (10, 1), (25, 0.5), (200, 1)])
def test_the_schedule_and_the_update_match_diffusers(steps, eta):
    from diffusers import DDIMScheduler

    theirs = DDIMScheduler(
        T, 0.0015, 0.0155, "scaled_linear", clip_sample=False, prediction_type="v_prediction",
        timestep_spacing="trailing",
    )  # fmt: skip
    theirs.set_timesteps(steps)
    times, (x, velocity, noise) = timesteps(steps), torch.randn(3, 1, 4, 2, 2, generator=torch.manual_seed(0))
    assert theirs.timesteps.tolist() == times
    for t, next_t in zip(times, [*times[1:], -1]):
        wanted, time = theirs.step(velocity, t, x, eta, variance_noise=noise), torch.tensor([t])
        ours = [*ddim_step(x, velocity, t, next_t, eta, noise), *diffusion.add_noise(x, noise, time)]
        others = theirs.add_noise(x, noise, time), theirs.get_velocity(x, noise, time)
        torch.testing.assert_close(
            ours, [wanted.prev_sample, wanted.pred_original_sample, *others], atol=2e-4, rtol=0
        )


def test_the_forward_process_destroys_the_finest_scale_first():
    pyramid = [torch.ones(1, 1, side, side) for side in (1, 2, 4)]
    noises = [0 * z for z in pyramid]
    left = {
        step: [z.mean().item() for z in diffusion.destroy(pyramid, noises, step)]
        for step in (0, T, 1500, 3 * T)
    }
    gone, half = ALPHA_BAR[-1].sqrt(), ALPHA_BAR[499].sqrt()
    np.testing.assert_allclose(
        list(left.values()), [[1, 1, 1], [1, 1, gone], [1, half, gone], [gone] * 3], 1e-5
    )


@given(scales=st.integers(1, 4), height=st.integers(1, 50), width=st.integers(1, 50))
def test_the_pyramid_halves_and_rebuilds_any_size(scales, height, width):
    tokenizer = TINY_FRIDO.changed([f"tokenizer.scales={scales}"]).new_tokenizer().eval()
    pixels, stride = torch.rand(1, 3, height, width), 2 ** (scales + 1)
    tokens = tokenizer.encode(pixels)
    assert [t.shape[1:] for t in tokens] == [
        (-(-height // stride) << s, -(-width // stride) << s) for s in range(scales)
    ]
    torch.testing.assert_close(tokenizer.decode(tokens)[..., :height, :width], tokenizer(pixels)[0])
    assert tokenizer.decode(tokens[:1]).shape == tokenizer.decode(tokens).shape


def test_the_fine_scale_sees_the_coarse_codes_and_not_the_reverse(pipe):
    pixels = torch.rand(1, 3, 16, 16)
    for changed, wanted in ((0, [True, False]), (1, [True, True])):
        tokenizer = random_frido().tokenizer
        tokenizer.books[changed].vectors.data.neg_()
        assert [
            a.equal(b) for a, b in zip(tokenizer.pyramid(pixels)[0], pipe.tokenizer.pyramid(pixels)[0])
        ] == wanted


def test_sharpening_the_decoder_keeps_the_tokens():
    how = replace(TINY_FRIDO.tokenizer_training, adversarial=0.1, decoder_only=True)
    tokenizer, pixels = random_frido().tokenizer, torch.rand(2, 3, 16, 16)
    before, picture = tokenizer.encode(pixels), tokenizer(pixels)[0]
    list(
        training.train(
            TokenizerTask(tokenizer, Scenes(8), how, "cpu"), training.Budget(3), progress_bar=False
        )
    )
    assert all(a.equal(b) for a, b in zip(before, tokenizer.encode(pixels))) and not picture.equal(
        tokenizer(pixels)[0]
    )


@pytest.mark.parametrize("sharing", ["separate", "shared", "modulated"])
def test_each_stage_heeds_the_coarser_scales_the_time_and_the_condition(sharing):
    pipe = random_frido(f"sharing={sharing}", "tokenizer.scales=3")
    model, pyramid = pipe.denoiser, [torch.randn(1, 6, side, side) for side in (2, 4, 8)]

    def velocity(coarsest=pyramid[0], time=0.5, labels=("red cube",)):
        condition = model.encoder(pipe.tokens(labels=labels)[None])
        return model(
            pyramid[2], torch.tensor([time]), model.prepare(2, *condition, [coarsest, pyramid[1]], (8, 8))
        )

    others = velocity(-pyramid[0]), velocity(time=0.1), velocity(labels=["red sphere"])
    assert not any(torch.allclose(velocity(), other, atol=1e-3) for other in others)
    assert len(model.trunks) == (3 if sharing == "separate" else 1)


def test_maps_and_keys_are_made_once_a_stage_and_each_scale_has_its_own_grid(pipe, monkeypatch):
    calls, forward, prepare = [], pipe.denoiser.forward, blocks.Attention.prepare
    monkeypatch.setattr(pipe.denoiser, "forward", lambda x, *rest: calls.append(x.shape) or forward(x, *rest))
    monkeypatch.setattr(blocks.Attention, "prepare", lambda *given: calls.append("keys") or prepare(*given))
    pipe.generate("red cube", steps=2, guidance=2)
    assert calls == 3 * ["keys"] + 2 * [(2, 6, 2, 2)] + 3 * ["keys"] + 2 * [(2, 6, 4, 4)]


def test_guidance_in_one_call_is_guidance_in_two(monkeypatch):
    pipe, how = random_frido("tokenizer.scales=1"), Denoising(3, guidance=3)
    tokens = pipe.tokens(graph=[LINK])[None]
    *_, ours = pipe.denoise(tokens, (16, 16), [5], how)
    torch.manual_seed(5)
    torch.testing.assert_close(rms_norm(ours.noisy[0]), authors_way(pipe, tokens, how)[0], atol=1e-4, rtol=0)


def test_a_picture_depends_on_its_own_seed_and_condition_alone(pipe):
    how, short = Denoising(3, eta=1), pipe.tokens(labels=["red cube"])
    *_, together = pipe.denoise(torch.stack([pipe.tokens(graph=[LINK]), short]), (16, 16), [3, 4], how)
    *_, alone = pipe.denoise(short[None], (16, 16), [4], how)
    torch.testing.assert_close(together.noisy[1][1:], alone.noisy[1], atol=1e-4, rtol=0)
    assert [image.info["seed"] for image in pipe.generate(seed=3, num_images=2, steps=1)] == [3, 4]


@given(size=st.tuples(st.integers(1, 300), st.integers(1, 300)))
def test_the_result_has_the_size_asked_for(pipe, size):
    assert pipe.generate(size=size, steps=1)[0].size == size


def test_a_graph_has_the_papers_three_embeddings(pipe):
    found = symbols(pipe, graph=[LINK, ("Blue Spheres", "behind", "red cube #2")])
    assert [token["role"] for token in found] == 2 * ["subject", "relation", "object"]
    assert [token.get("id") for token in found] == [0, None, 1, 1, None, 2]
    assert [token.get("word") for token in found] == ["cube", None, "sphere", "sphere", None, "cube"]


def test_corner_tokens_and_fourier_boxes(pipe):
    found = symbols(random_frido("boxes=corners"), layout=[("red cube", (0, 0.4, 0.6, 1))])
    assert [token.get("cell") for token in found] == [16 * 6, 16 * 15 + 9, None]
    assert pipe.tokens(layout=[("red cube", BOX)])[1, SYMBOLS:].tolist() == pytest.approx(BOX)


def test_empty_conditions_are_the_null_that_training_shows(monkeypatch):
    pipe, seen = random_frido(), []
    assert all(pipe.tokens(**{kind: "" if kind == "text" else []}).equal(pipe.null) for kind in KINDS)
    task = DenoiserTask(pipe, Scenes(50), replace(TINY_FRIDO.generator_training, batch=200, pool=20), "cpu")
    pipe.denoiser.encoder.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    task.loss(*next(batches(task, 0)))
    assert 0.04 < np.mean([tokens.equal(pipe.null) for tokens in seen]) < 0.18
    assert len({tokens[0, 0].item() for tokens in seen}) == 5


@given(number=st.integers(0, 999))
def test_a_shuffled_graph_is_true_and_names_every_object(pipe, number):
    from minicontrolar.metrics.agreement import holds

    example = Scenes().example(number, (16, 16))
    graph = condition_of(example, "graph", pipe.vocabulary, np.random.default_rng(number))
    assert all(holds(example.layout(), graph))
    assert {name for link in graph for name in link[::2]} == (
        {*example.scene.labels} if example.graph() else set()
    )


@pytest.mark.parametrize(
    "given, cause",
    [
        (dict(layout=[("red cube", (10, 20, 30, 40))]), "fractions"),
        (dict(layout=[("red cube", (0.5, 0.5, 0.2, 0.2))]), "x0 < x1"),
        (dict(layout=[("red cube", (0, 0, float("nan"), 1))]), "x1"),
        (dict(layout=[("red cube", (0, 0, 1))]), "four numbers"),
        (dict(layout=("red cube", BOX)), "is a list like"),
        (dict(layout=[(7, BOX)]), "Unknown object 7"),
        (dict(layout=4 * [("red cube", BOX)]), "at most 3"),
        (dict(labels=["pink cone"]), "Unknown object 'pink cone'.*red cube"),
        (dict(labels=[["red cube"]]), "Unknown object"),
        (dict(labels="red cube"), "is a list like"),
        (dict(graph=[("red cube", "inside", "blue sphere")]), "Unknown relation 'inside'.*left of"),
        (dict(graph=[("red cube", "behind", "red cube")]), "#2"),
        (dict(graph=[LINK, ("red sphere", "behind", "blue cube")]), "at most 3 objects"),
        (dict(graph=LINK), "is a list like"),
        (dict(prompt="a red cube", labels=["red cube"]), "one condition"),
        (dict(prompt="a red cone"), "cone"),
        (dict(prompt=["red cube"]), "string"),
        (dict(steps=0), "steps"),
        (dict(eta=2), "eta"),
        (dict(size=(9000, 9000)), "too large"),
    ],
)
def test_mistakes_are_named(pipe, given, cause):
    with pytest.raises(mc.InputError, match=cause):
        pipe.generate(**given)


def test_a_stopped_run_resumes_to_the_same_model_and_reopens(tmp_path, monkeypatch):
    recipe, data, step = TINY_FRIDO.lasting(None, 4), Scenes(8), loop.train_step
    whole = run_recipe(recipe, data, tmp_path / "a", device="cpu")

    def dying(task, batch, number, *rest):
        if (task.name, number) == ("denoiser", 2):
            raise KeyboardInterrupt
        return step(task, batch, number, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "train_step", dying)
        run_recipe(recipe, data, tmp_path / "b", device="cpu")
    assert same_weights(run_recipe(recipe, data, tmp_path / "b", device="cpu").denoiser, whole.denoiser)
    opened = mc.load(tmp_path / "b", "cpu")
    assert same_weights(opened.denoiser, whole.denoiser.half().float()) and opened.card.kinds == list(KINDS)


@pytest.mark.parametrize(
    "option, text, given",
    [
        ("--layout", json.dumps([["red cube", BOX]]), dict(layout=[("red cube", BOX)])),
        (
            "--layout",
            "\ufeff" + json.dumps({"layout": [{"name": "red cube", "box": BOX}]}),
            dict(layout=[("red cube", BOX)]),
        ),
        ("--graph", json.dumps([LINK]), dict(graph=[LINK])),
        ("--labels", "red cube, blue sphere", dict(labels=LINK[::2])),
        ("--prompt", "a red cube", dict(prompt="a red cube")),
    ],
)
def test_the_command_line_matches_python(command, pipe, option, text, given):
    pipe.save("model")
    Path("given.json").write_text(text, "utf-8")
    value = "given.json" if option in ("--layout", "--graph") else text
    assert (
        command("generate", "--model", "model", option, value, "--seed", 1, "--steps", 2, "-o", "a.png")[0]
        == 0
    )
    assert np.array_equal(mc.read_image("a.png"), mc.load("model").generate(**given, seed=1, steps=2)[0])


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--model model --layout broken.json", "not valid JSON"),
        ("--model model --layout missing.json", "missing.json"),
        ("--model model --graph number.json", "subject, relation, object"),
        ("--model model --scene 3", "for ControlAR"),
        ("--model model --top-k 3", "--top-k"),
        ("--model scenes --labels red", "for Frido"),
    ],
)
def test_the_command_lines_mistakes(command, pipe, words, cause):
    pipe.save("model")
    Path("broken.json").write_text("[['red cube',")
    Path("number.json").write_text("7")
    code, _, errors = command("generate", *words.split())
    assert code == 2 and cause in errors and not Path("out").exists()


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_the_denoiser_learns_on_each_device(device, tmp_path):
    trained = run_recipe(TINY_FRIDO.lasting(None, 30), Scenes(8), tmp_path / "run", device=device)
    first, *_, last = json.loads((tmp_path / "run/training/denoiser/log.json").read_bytes())
    assert trained.device.type == device and last["held_out_loss"] < first["held_out_loss"]


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_makes_the_same_picture(device):
    a, b = (
        np.asarray(mc.load("frido", where).generate("a red cube", seed=0)[0], float)
        for where in ("cpu", device)
    )
    assert np.abs(a - b).mean() < 2

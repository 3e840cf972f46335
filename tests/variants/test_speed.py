"""Speed comes from around the model. Each trick gives what the plain forward pass gives."""

import gc
import weakref
from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from helpers import GPUS, random_control, random_generator
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import minicontrolar as mc
from minicontrolar.backbones import transformer
from minicontrolar.backbones.attention import attention, attention_mask
from minicontrolar.backbones.transformer import Block
from minicontrolar.common.devices import has_bf16
from minicontrolar.course import example_sketch
from minicontrolar.metrics import psnr
from minicontrolar.orders import ORDERS
from minicontrolar.sampling import Sampling, sample
from minicontrolar.variants import cuda_graphs as graphs
from minicontrolar.variants import decoding, fast_linear
from minicontrolar.variants.catalogue import FUSIONS
from minicontrolar.variants.jacobi import jacobi_sample

each_order = pytest.mark.parametrize("order", ORDERS)
each_fusion = pytest.mark.parametrize("fusion", FUSIONS)


@pytest.mark.parametrize("b", [1, 2, 3])
@pytest.mark.parametrize("intel", [False, True])
@given(rows=st.just(1) | st.integers(1, 300), outputs=st.sampled_from([3, 4096]), biased=st.booleans())
def test_the_quick_linear_is_the_linear(intel, b, rows, outputs, biased):
    x, weight = torch.randn(rows, b, 64).transpose(0, 1), torch.randn(outputs, 64)
    bias = torch.randn(outputs) if biased else None
    with torch.inference_mode(), patch.object(fast_linear, "IS_INTEL", intel):
        torch.testing.assert_close(
            fast_linear.linear(x, weight, bias), F.linear(x, weight, bias), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("backbone", ["transformer", "mamba"])
def test_bf16_differs_only_by_rounding(device, backbone):
    model = random_generator(backbone=backbone).to(device)
    tokens = torch.randint(20, (2, 20), device=device)
    cond = model.condition(tokens[:, 0] % 3, random_control(model, 2, (4, 5)), (4, 5))
    exact = model(tokens, cond)
    fast_linear.speed_up(model)
    fast_linear.set_dtype(model, torch.bfloat16)
    assert 0 < (model(tokens, cond) - exact).abs().max() < 0.05 * exact.abs().max()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_packed_weights_give_the_same_logits_and_are_dropped(dtype, monkeypatch):
    monkeypatch.setattr(fast_linear, "WIDE", 1)
    model, tokens = random_generator(), torch.randint(20, (2, 6))
    fast_linear.speed_up(model)
    fast_linear.set_dtype(model, dtype)
    cond, layer = model.condition(tokens[:, 0] % 3, None, (2, 3)), model.backbone.blocks[0].up
    plain, packs = model(tokens, cond), dtype == torch.float32 or has_bf16(tokens.device)
    with fast_linear.prepacked(model):
        assert (layer.packed is not None) == (packs and fast_linear.HAS_ONEDNN)
        torch.testing.assert_close(
            model(tokens, cond), plain, atol=1e-4 if dtype == torch.float32 else 0.05, rtol=0
        )
    assert layer.packed is None


@each_order
def test_attention_for_training_in_bf16_is_attention(order):
    q, k, v = torch.randn(3, 1, 2, 600, 16, generator=torch.Generator().manual_seed(0))
    mask = attention_mask(ORDERS[order](20, 30).steps, 0, q.device)
    with torch.autocast("cpu", torch.bfloat16):
        written_out = attention(q, k, v, mask)
    torch.testing.assert_close(written_out.float(), attention(q, k, v, mask), atol=0.04, rtol=0)


class Tape(TorchDispatchMode):
    """A CUDA graph on the CPU: it repeats the same operations on the same memory, and no Python between."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, result))
        return result

    def replay(self):
        for function, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs))):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def capture_on_tape(passes, count, device):
    recorded = []
    for _ in range(count):
        with Tape() as tape:
            recorded.append((tape.replay, next(passes)))
    return recorded


@pytest.fixture
def taped(monkeypatch):
    monkeypatch.setattr(graphs, "capture", capture_on_tape)
    monkeypatch.setattr(graphs, "can_capture", lambda model: True)


def made(model, seed=0, b=2, quick=True):
    labels = torch.arange(seed, seed + b, device=model.codebook.device) % 3
    inputs = (
        labels,
        random_control(model, b, (3, 4), seed),
        (3, 4),
        range(seed, seed + b),
        Sampling(guidance=2 + seed),
    )
    if not quick:
        return sample(model, *inputs)
    with graphs.with_graphs(model) as wrapped:
        return sample(wrapped, *inputs)


@each_order
@each_fusion
@pytest.mark.parametrize("device", ["cpu", GPUS[0]])
def test_replayed_graphs_follow_new_inputs_and_weights(order, fusion, device, request):
    model, recordings = random_generator(order=order, fusion=fusion, canvas=True, depth=2).to(device), []
    if device == "cpu":
        request.getfixturevalue("taped")
    for seed in range(4):
        model.backbone.blocks[0].qkv.weight.data *= 1.3
        assert torch.equal(made(model, seed), made(model, seed, quick=False))
        recordings += graphs.RECORDINGS[model].values()
    assert isinstance(recordings[1], graphs.Recording) and recordings[1] is recordings[3]


@pytest.mark.parametrize("change", ["hook", "wrap", "class"])
def test_an_edit_shows_even_after_a_recording(change, taped, monkeypatch):
    model, forward = random_generator(depth=2), Block.forward
    *_, before = (made(model) for _ in range(3))
    block = model.backbone.blocks[1]
    if change == "hook":
        block.up.register_forward_hook(lambda module, inputs, output: -9 * output)
    elif change == "wrap":
        block.up = torch.nn.Sequential(block.up, torch.nn.Softplus(0.1))
    else:
        monkeypatch.setattr(Block, "forward", lambda *inputs: -forward(*inputs))
    for _ in range(3):
        assert torch.equal(made(model), made(model, quick=False)) and not torch.equal(made(model), before)


def test_a_failed_capture_falls_back_and_recordings_do_not_pile_up(taped, monkeypatch):
    def refuse(*_):
        raise RuntimeError("out of memory")

    model = random_generator(depth=1)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="out of memory") as warned:
        patch.setattr(graphs, "capture", refuse)
        for _ in range(3):
            assert torch.equal(made(model), made(model, quick=False))
    assert len(warned) == 1
    for b in 2 * list(range(1, 5)) + [5, 6]:
        made(model, b=b)
    assert len(graphs.RECORDINGS[model]) == graphs.SHAPES_KEPT
    alive, model = weakref.ref(model), None
    gc.collect()
    assert alive() is None


@each_order
@each_fusion
def test_a_pass_never_reads_the_device(order, fusion):
    """That would break a capture. A meta tensor has no values, so reading one raises."""
    model = random_generator(order=order, fusion=fusion, prompt_everywhere=False, depth=1)
    cond = model.condition(torch.tensor([0]), None, (2, 3))
    for holder in (cond, cond.plan):
        moved = {k: v.to("meta") for k, v in vars(holder).items() if torch.is_tensor(v) and k != "steps"}
        vars(holder).update(moved)
    tokens = torch.zeros(1, 6, dtype=torch.long, device="meta")
    assert sum(x.shape[1] for x in graphs.each_pass(model.to("meta"), tokens, cond)) == 6


@each_order
def test_decoding_makes_no_table_of_tokens_squared(order):
    model, grid = random_generator(order=order, depth=1), (4, 100)
    with Tape() as tape:
        sample(model, torch.tensor([0]), None, grid, [0], Sampling(guidance=1))
    assert max(x.numel() for *_, x in tape.calls if torch.is_tensor(x)) <= 2 * 400 * 32


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_repeats_a_seed_and_is_greedy_as_the_cpu_is(flowers, device):
    settings = {"prompt": "daisy", "control": {"canny": example_sketch()}, "size": (16, 16)}
    pipe, (greedy,) = mc.load("flowers", device), flowers.generate(**settings, temperature=0)
    first, *again = (
        pipe.generate(**settings, seed=0, num_images=8) for _ in range(3)
    )  # eager, recorded, replayed
    assert again == [first, first] and first[0] != first[1]
    assert psnr(pipe.generate(**settings, seed=3)[0], first[3]) > 30
    assert psnr(pipe.generate(**settings, temperature=0)[0], greedy) > 25


@each_fusion
@pytest.mark.parametrize("backbone", ["transformer", "mamba"])
@given(
    grid=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    b=st.sampled_from([1, 2, 20]),
    temperature=st.sampled_from([0, 0.1, 1]),
)
def test_jacobi_decoding_gives_the_very_same_tokens(fusion, backbone, grid, b, temperature):
    model = random_generator(order="raster", fusion=fusion, backbone=backbone, depth=2)
    settings = Sampling(temperature=temperature, top_k=15, min_p=0.02)
    inputs = model, torch.arange(b) % 3, random_control(model, b, grid), grid, range(b), settings
    assert torch.equal(jacobi_sample(*inputs), sample(*inputs))


@pytest.mark.parametrize("name", ["scenes-tiny", "scenes-mamba"])
def test_a_trained_raster_model_needs_far_fewer_passes(name, monkeypatch):
    pipe, passes = mc.load(name, "cpu"), []
    pipe.generator.register_forward_hook(lambda *_: passes.append(1))
    inputs = dict(prompt="red", control={"canny": mc.scene(3, (48, 48)).control("canny")}, seed=0)
    quick = pipe.generate(**inputs)
    assert len(passes) < 144 / 2
    monkeypatch.setattr(decoding, "jacobi_sample", sample)
    assert pipe.generate(**inputs) == quick


@pytest.mark.parametrize(
    "trained, fusion, seen",
    [
        (0, "conditional_decoding", 10),
        (28, "conditional_decoding", 14),
        (30, "conditional_decoding", 30),  # as large as in training
        (0, "prefilling", 60),
    ],
)
def test_a_large_picture_attends_to_recent_slots_only(trained, fusion, seen, monkeypatch):
    model, keys = random_generator(fusion=fusion, depth=1), []
    monkeypatch.setattr(decoding, "RECENT", 10)
    monkeypatch.setattr(
        transformer, "attention", lambda q, k, *rest: keys.append(k.shape[2]) or attention(q, k, *rest)
    )
    decoding.fast_sample(model, torch.tensor([0]), None, (5, 6), [0], Sampling(), trained_tokens=trained)
    assert max(keys) == seen and "new_cache" not in vars(model)

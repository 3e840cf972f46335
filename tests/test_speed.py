"""Each speed trick gives what the plain forward pass gives."""

import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from helpers import GPUS, random_generator
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import minicontrolar as mc
from minicontrolar.course import example_sketch
from minicontrolar.fusions import FUSIONS
from minicontrolar.metrics import psnr
from minicontrolar.orders import ORDERS
from minicontrolar.sampling import Sampling, sample
from minicontrolar.speed import fast_passes, graphs, kept_code_table, product

each_order = pytest.mark.parametrize("order", ORDERS)
each_fusion = pytest.mark.parametrize("fusion", FUSIONS)


def fast_and_plain(model, grid, b, dtype=torch.float32):
    device = model.codebook.device
    tokens = torch.randint(20, (b, grid[0] * grid[1]), device=device)
    control = torch.rand(b, 1, 4 * grid[0], 4 * grid[1], device=device)
    with torch.inference_mode():
        given = model.condition(torch.randint(3, (b,), device=device), control, grid, 0.7)
        fast = torch.cat([x.clone() for x in fast_passes(model, given, tokens, dtype)], dim=1)
        return fast, model.features(tokens, given, slice(None), None)


@each_order
@each_fusion
@given(
    grid=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    b=st.integers(1, 3),
    size=st.sampled_from([(4, 1), (32, 2), (60, 3), (200, 5)]),
)
def test_the_lean_pass_equals_the_plain_one(order, fusion, grid, b, size):
    model = random_generator(order=order, fusion=fusion, width=size[0], heads=size[1], depth=2, canvas=True)
    torch.testing.assert_close(*fast_and_plain(model, grid, b), atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_bf16_differs_only_by_rounding(device):
    fast, plain = fast_and_plain(random_generator().to(device), (4, 5), 2, torch.bfloat16)
    assert 0 < (fast - plain).abs().max() < 0.05 * plain.abs().max()


@given(rows=st.integers(1, 700), lead=st.sampled_from([(1,), (2, 3)]))
def test_a_product_in_strips_is_the_product(rows, lead):
    x, weight, bias = torch.randn(*lead, 8), torch.randn(rows, 8), torch.randn(rows)
    torch.testing.assert_close(product(x, weight, bias), F.linear(x, weight, bias))


@pytest.mark.parametrize("change", ["hook", "wrap", "weights"])
def test_generation_notices_a_changed_layer(change):
    model = random_generator()
    fast_and_plain(model, (3, 3), 1)
    block = model.backbone.blocks[1]
    if change == "hook":
        block.up.register_forward_hook(lambda module, inputs, output: -output)
    elif change == "wrap":
        block.up = torch.nn.Sequential(block.up, torch.nn.Tanh())
    else:
        block.up.weight.data *= -1
    torch.testing.assert_close(*fast_and_plain(model, (3, 3), 1), atol=5e-5, rtol=1e-4)


def test_the_code_table_is_kept_until_a_weight_changes():
    model = random_generator()
    assert kept_code_table(model) is kept_code_table(model)
    model.code_features[0].bias.data[0] += 1
    assert torch.equal(kept_code_table(model), model.code_table())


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


@each_order
@each_fusion
@pytest.mark.parametrize("device", ["cpu", GPUS[0]])
def test_replayed_graphs_follow_new_inputs_and_weights(order, fusion, device, monkeypatch):
    model = random_generator(order=order, fusion=fusion, canvas=True, depth=2).to(device)
    if device == "cpu":
        monkeypatch.setattr(graphs, "capture", capture_on_tape)

    def made(seed, replay):
        monkeypatch.setattr(graphs, "can_capture", lambda *_: replay)
        control = torch.rand(2, 1, 12, 16, generator=torch.Generator().manual_seed(seed)).to(device)
        labels = torch.tensor([seed % 3, 1], device=device)
        return sample(model, labels, control, (3, 4), [seed, 9], Sampling(guidance=2 + seed))

    recordings = []
    for seed in range(4):
        model.backbone.blocks[0].qkv.weight.data *= 1.3
        assert torch.equal(made(seed, True), made(seed, False))
        recordings += graphs.RECORDINGS[model].values()
    assert isinstance(recordings[1], graphs.Recording) and recordings[1] is recordings[3]


def test_a_failed_capture_falls_back_and_recordings_do_not_pile_up(monkeypatch):
    def refuse(*_):
        raise RuntimeError("out of memory")

    model = random_generator(depth=1)
    monkeypatch.setattr(graphs, "can_capture", lambda *_: True)
    monkeypatch.setattr(graphs, "capture", refuse)
    with pytest.warns(UserWarning, match="out of memory") as warned:
        for _ in range(3):
            torch.testing.assert_close(*fast_and_plain(model, (2, 2), 1))
    assert len(warned) == 1
    monkeypatch.setattr(graphs, "capture", capture_on_tape)
    for b in 2 * list(range(1, 5)) + [5, 6]:
        fast_and_plain(model, (2, 2), b)
    assert len(graphs.RECORDINGS[model]) == graphs.SHAPES_KEPT
    alive, model = weakref.ref(model), None
    gc.collect()
    assert alive() is None


@each_order
@each_fusion
def test_a_pass_never_reads_the_device(order, fusion):
    """That would break a capture. A meta tensor has no values, so reading one raises."""
    model = random_generator(order=order, fusion=fusion, prompt_everywhere=False, depth=1)
    given = model.condition(torch.tensor([0]), None, (2, 3))
    for holder in (given, given.plan):
        moved = {k: v.to("meta") for k, v in vars(holder).items() if torch.is_tensor(v) and k != "steps"}
        vars(holder).update(moved)
    tokens = torch.zeros(1, 6, dtype=torch.long, device="meta")
    assert sum(x.shape[1] for x in fast_passes(model.to("meta"), given, tokens)) == 6


@each_order
def test_decoding_makes_no_table_of_tokens_squared(order):
    model, grid = random_generator(order=order, depth=1), (4, 100)
    with Tape() as tape:
        sample(model, torch.tensor([0]), None, grid, [0], Sampling(guidance=1))
    assert max(x.numel() for *_, x in tape.calls if torch.is_tensor(x)) <= 2 * 400 * 32


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_draws_what_the_cpu_draws(flowers, device):
    settings = {"prompt": "daisy", "control": {"canny": example_sketch()}, "size": (16, 16), "seed": 0}
    wanted, pipe = flowers.generate(**settings, num_images=8), mc.load("flowers", device)
    for _ in range(3):  # eager, recorded, replayed
        made = pipe.generate(**settings, num_images=8)
        assert sum(psnr(a, b) > 40 for a, b in zip(made, wanted)) >= 5

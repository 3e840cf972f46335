import pytest
import torch
from helpers import new_task, random_generator
from hypothesis import given
from hypothesis import strategies as st

import minicontrolar as mc
from minicontrolar import InputError
from minicontrolar.backbones.transformer import Block, apply_rope, rope_freqs
from minicontrolar.metrics.evaluation import evaluate
from minicontrolar.model import Conditioning, Generator
from minicontrolar.orders import ORDERS, raster, wavefront
from minicontrolar.training.batches import batches
from minicontrolar.variants.catalogue import ENCODERS, FUSIONS

grids = st.tuples(st.integers(1, 7), st.integers(1, 7))
each_order = pytest.mark.parametrize("order", ORDERS)
each_fusion = pytest.mark.parametrize("fusion", FUSIONS)


def inputs(rows, columns):
    return (
        torch.randint(20, (2, rows * columns)),
        torch.tensor([0, 2]),
        torch.randn(2, rows * columns, 32),
    )


@each_order
@each_fusion
@given(grid=grids, everywhere=st.booleans())
def test_cached_decoding_equals_the_full_pass(order, fusion, grid, everywhere):
    model = random_generator(order=order, fusion=fusion, prompt_everywhere=everywhere)
    tokens, labels, control = inputs(*grid)
    cond = model.condition(labels, control, grid, 0.7)
    full, cache, known = model(tokens, cond), model.new_cache(cond), torch.zeros_like(tokens)
    assert full.std() > 0.05
    for slots in cond.plan.passes():
        torch.testing.assert_close(model(known, cond, slots, cache), full[:, slots], atol=2e-5, rtol=1e-4)
        cells = cond.plan.cells[slots]
        known[:, cells] = tokens[:, cells]


@each_order
def test_control_token_k_first_affects_prediction_k(order):
    model = random_generator(order=order)
    tokens, labels, _ = inputs(3, 5)
    base, control = model.condition(labels, None, (3, 5)), torch.randn(2, 15, model.encoder.width)
    plan = base.plan

    def logits(control):
        return model(
            tokens,
            Conditioning(plan, base.codes, base.prompt, model.fusion.prepare(control, plan, torch.ones(2))),
        )

    for slot, cell in enumerate(plan.cells):
        nudged = control.clone()
        nudged[:, cell] += 1
        moved = (logits(nudged) - logits(control)).abs().amax((0, 2))
        assert moved[slot] > 0.01
        assert (moved[plan.steps < plan.steps[slot]] == 0).all()


@each_order
@each_fusion
def test_a_token_affects_only_later_steps(order, fusion):
    model = random_generator(order=order, fusion=fusion)
    tokens, labels, control = inputs(4, 3)
    cond = model.condition(labels, control, (4, 3))
    for cell, step in zip(cond.plan.cells, cond.plan.steps):
        changed = tokens.clone()
        changed[:, cell] = (tokens[:, cell] + 1) % 20
        moved = (model(changed, cond) - model(tokens, cond)).abs().amax((0, 2))
        assert torch.equal(moved > 0, cond.plan.steps > step)


@each_order
@given(grid=grids)
def test_a_plan_predicts_each_cell_once_from_earlier_cells(order, grid):
    plan, n = ORDERS[order](*grid), grid[0] * grid[1]
    assert sorted(plan.cells.tolist()) == list(range(n))
    step_of = dict(zip(plan.cells.tolist(), plan.steps.tolist())) | {n: -1}
    assert all(step_of[p] < step for parents, step in zip(plan.parents.tolist(), plan.steps) for p in parents)
    assert len(plan.passes()) == (n if order == "raster" else sum(grid) - 1)


def test_the_orders_on_a_small_grid():
    assert raster(2, 2).parents.tolist() == [[4], [0], [1], [2]]
    assert raster(2, 2).positions.tolist() == [[-1, -1], [0, 0], [0, 1], [1, 0]]
    assert wavefront(2, 3).cells.tolist() == [0, 1, 3, 2, 4, 5]
    assert wavefront(2, 3).parents.tolist() == [[6, 6], [0, 6], [6, 0], [1, 6], [3, 1], [4, 2]]


def test_rotary_scores_depend_on_the_offset_along_each_axis():
    q, k = torch.randn(2, 1, 16, generator=torch.Generator().manual_seed(0))

    def score(a, b):
        return (
            (
                apply_rope(q, rope_freqs(torch.tensor([a]), 16))
                * apply_rope(k, rope_freqs(torch.tensor([b]), 16))
            )
            .sum()
            .item()
        )

    assert score([3, 5], [1, 4]) == pytest.approx(score([42, 71], [40, 70]), abs=1e-4)
    assert score([3, 5], [1, 4]) != pytest.approx(score([5, 3], [4, 1]), abs=1e-2)


@pytest.mark.parametrize(
    "depth, layers", [(1, [0]), (2, [0, 1]), (4, [0, 1, 2]), (8, [0, 2, 5]), (12, [0, 4, 8])]
)
def test_any_depth_gets_evenly_spaced_control(depth, layers):
    assert random_generator(depth=depth).fusion.layers == layers


@pytest.mark.parametrize("name", ENCODERS)
def test_encoders_give_one_token_for_each_cell(name):
    encoder = ENCODERS[name](2, 4)
    assert encoder(torch.rand(1, 2, 12, 20)).shape == (1, 15, encoder.width)


def test_the_coarse_path_of_the_survey_cannot_drown_the_fine_one():
    torch.manual_seed(0)
    encoder = ENCODERS["survey-cnn"](1, 4)
    encoder.coarse[0].weight.data *= 1e6
    tokens = encoder(torch.rand(1, 1, 16, 16))[0]
    assert (tokens[0] - tokens[1]).std() > 0.1  # these two cells share one coarse cell


def test_a_control_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="do not fit"):
        random_generator().condition(torch.tensor([0]), torch.rand(1, 5, 32), (3, 2))


def test_training_decoding_and_scoring_all_run_the_code_that_is_read(monkeypatch):
    task, calls = new_task("generator"), []
    for owner in (Generator, Block):
        monkeypatch.setattr(
            owner, "forward", lambda *x, f=owner.forward: calls.append(f.__qualname__) or f(*x)
        )
    for work in (
        lambda: task.loss(*next(batches(task, 0))),
        task.held_out_loss,
        lambda: mc.load("flowers", "cpu").generate("daisy", size=(8, 8)),
        lambda: evaluate(task.pipe, task.data, (16, 16), count=2, realism=False),
    ):
        calls.clear()
        work()
        assert calls[:2] == ["Generator.forward", "Block.forward"]


def test_an_edited_block_changes_the_picture(flowers, monkeypatch):
    before = flowers.generate("daisy", size=(16, 16), seed=0)
    monkeypatch.setattr(Block, "forward", lambda self, x, *rest: x)
    assert flowers.generate("daisy", size=(16, 16), seed=0) != before

import pytest
import torch
from helpers import random_generator
from hypothesis import given
from hypothesis import strategies as st

from minicontrolar.backbones.mamba import CHUNK, STATE, chunked_scan, recurrent_step
from minicontrolar.orders import ORDERS
from minicontrolar.sampling import Sampling, sample
from minicontrolar.variants.catalogue import FUSIONS


@given(n=st.integers(1, 2 * CHUNK + 3), rate=st.sampled_from([0.01, 1, 50]))
def test_the_chunked_scan_equals_the_recurrence_and_so_do_its_gradients(n, rate):
    torch.manual_seed(n)
    v, B, C, start = torch.randn(2, n, 3, 4), *torch.randn(2, 2, n, STATE), torch.randn(2, 3, 4, STATE)
    decay, state, outputs = (-rate * torch.rand(2, n, 3)).requires_grad_(), start, []
    for i in range(n):
        y, state = recurrent_step(v[:, i], decay[:, i], B[:, i], C[:, i], state)
        outputs.append(y)
    wanted, found = (torch.stack(outputs, 1), state), chunked_scan(v, decay, B, C, start)
    torch.testing.assert_close(found, wanted, atol=2e-3, rtol=1e-3)
    slopes = [torch.autograd.grad(y.sum() + s.sum(), decay)[0] for y, s in (found, wanted)]
    torch.testing.assert_close(*slopes, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("fusion", FUSIONS)
def test_decoding_step_by_step_equals_the_full_pass(order, fusion):
    model, grid = random_generator(backbone="mamba", order=order, fusion=fusion, depth=5), (6, 9)
    labels, control = torch.tensor([0, 2]), torch.randn(2, 54, 32, generator=torch.manual_seed(0))
    tokens = sample(model, labels, control, grid, [0, 1], Sampling(guidance=1, temperature=0)).flatten(1)
    cond = model.condition(labels, control, grid)
    full, cache = model(tokens, cond), model.new_cache(cond)
    assert torch.equal(full.argmax(-1), tokens[:, cond.plan.cells])
    stepped = torch.cat([model(tokens, cond, slots, cache) for slots in cond.plan.passes()], dim=1)
    torch.testing.assert_close(stepped, full, atol=1e-4, rtol=1e-3)
    assert cache[0].state.shape == (2, 2, 32, STATE) and cache[0].recent.shape[1] == 3


def test_the_prompt_and_the_positions_reach_the_layers():
    backbone, x, prompt = (
        random_generator(backbone="mamba").backbone,
        torch.randn(1, 2, 32),
        torch.randn(1, 1, 32),
    )
    positions = torch.tensor([[-1, -1], [3, 500]])
    plain = backbone(x, positions, None, prompt=prompt)
    assert not torch.allclose(backbone(x, positions, None, prompt=-prompt), plain, atol=1e-3)
    assert not torch.allclose(backbone(x, positions.flip(1), None, prompt=prompt), plain, atol=1e-3)

import pytest
import torch
from helpers import random_generator

from minicontrolar.orders import ORDERS
from minicontrolar.sampling import gumbel_noise, sample, sample_logits, top_k_top_p_filter
from minicontrolar.variants.catalogue import FUSIONS
from minicontrolar.variants.guidance import PromptGuidance as Sampling

LABELS, GRID = torch.tensor([0, 2]), (5, 7)
CONTROL = 3 * torch.randn(2, 35, 32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("fusion", FUSIONS)
class TestEveryModel:
    def test_two_generations_share_no_state(self, order, fusion):
        model = random_generator(order=order, fusion=fusion)
        alone = sample(model, LABELS, None, GRID, [1, 2], Sampling())
        rng_state = torch.get_rng_state()
        sample(model, LABELS, CONTROL, GRID, [3, 4], Sampling(strength=0.5))
        sample(model, LABELS[:1], None, (6, 2), [5], Sampling(guidance=1))
        assert torch.equal(sample(model, LABELS, None, GRID, [1, 2], Sampling()), alone)
        assert torch.equal(torch.get_rng_state(), rng_state)

    @pytest.mark.parametrize("guidance", [0.5, 1, 3])
    def test_strength_works_at_every_guidance(self, order, fusion, guidance):
        model = random_generator(order=order, fusion=fusion)

        def made(control, strength):
            return sample(model, LABELS, control, GRID, [0, 1], Sampling(strength, guidance, temperature=1))

        assert torch.equal(made(CONTROL, 0), made(None, 1))
        assert not torch.equal(made(CONTROL, 0), made(CONTROL, 0.5))
        assert not torch.equal(made(CONTROL, 0.5), made(CONTROL, 1))

    @pytest.mark.parametrize("guidance, prompt_guidance", [(3, 1), (1, 4), (2, 3)])
    def test_greedy_tokens_follow_the_guided_full_pass(self, order, fusion, guidance, prompt_guidance):
        model = random_generator(order=order, fusion=fusion)
        tokens = sample(
            model,
            LABELS,
            CONTROL,
            GRID,
            [0, 1],
            Sampling(guidance=guidance, prompt_guidance=prompt_guidance, temperature=0),
        ).flatten(1)
        cond = model.condition(LABELS, CONTROL, GRID)
        control_only, nothing = (
            model(tokens, model.condition(torch.tensor([model.no_prompt] * 2), c, GRID))
            for c in (CONTROL, None)
        )
        prompted = prompt_guidance * model(tokens, cond) + (1 - prompt_guidance) * control_only
        guided = guidance * prompted + (1 - guidance) * nothing
        assert torch.equal(guided.argmax(-1), tokens[:, cond.plan.cells])


@pytest.mark.parametrize(
    "top_k, top_p, kept",
    [
        (0, 1, [0, 1, 2, 3]),
        (2, 1, [1, 3]),
        (99, 1, [0, 1, 2, 3]),
        (0, 0.6, [1, 3]),
        (0, 0, [1]),
        (2, 0.6, [1]),
    ],
)
def test_truncation(top_k, top_p, kept):
    logits = top_k_top_p_filter(torch.tensor([0.15, 0.5, 0.05, 0.3]).log(), top_k, top_p)
    assert logits.isfinite().nonzero().flatten().tolist() == kept


def test_min_p_holds_guidance_to_what_the_model_finds_likely():
    def made(**settings):
        return sample(random_generator(), LABELS, CONTROL, GRID, [0, 1], Sampling(**settings))

    plain = made(guidance=1, temperature=0)
    assert torch.equal(made(guidance=9, min_p=1), plain) and not torch.equal(made(guidance=9), plain)


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_draws_follow_the_softmax(temperature):
    logits = torch.tensor([0.15, 0.5, 0.05, 0.3]).log()
    tokens = sample_logits(
        logits.expand(1, 20_000, 4),
        Sampling(temperature=temperature),
        gumbel_noise([torch.manual_seed(0)], 20_000, 4, logits.device),
    )
    torch.testing.assert_close(
        tokens[0].bincount() / 20_000, (logits / temperature).softmax(0), atol=0.01, rtol=0
    )

import pytest
import torch
from helpers import TINY
from hypothesis import given
from hypothesis import strategies as st

from minicontrolar.training.losses import AdversarialLoss
from minicontrolar.training.optimizers import orthogonalise
from minicontrolar.vq import Quantizer, Tokenizer


@given(width=st.integers(1, 40), height=st.integers(1, 40))
def test_any_size_goes_there_and_back(width, height):
    torch.manual_seed(0)
    tokenizer, pixels = Tokenizer(TINY.tokenizer).eval(), torch.rand(1, 3, height, width)
    tokens = tokenizer.encode(pixels)
    assert tokens.shape == (1, -(-height // 4), -(-width // 4))
    torch.testing.assert_close(tokenizer.decode(tokens)[..., :height, :width], tokenizer(pixels)[0])


def test_the_nearest_code_ignores_length():
    quantizer = Quantizer(2, 2).eval()
    quantizer.vectors.data = torch.tensor([[100.0, 0], [0, 0.01]])
    assert quantizer(torch.tensor([[1.0, 2]]))[0][0].tolist() == pytest.approx([0, 1])


def test_a_collapsed_codebook_recovers():
    torch.manual_seed(0)
    quantizer = Quantizer(64, 8)
    quantizer.vectors.data[:] = 1
    for _ in range(3):
        quantizer(torch.randn(512, 8))
    assert len(quantizer.nearest(torch.randn(4096, 8)).unique()) >= 60


def test_each_adversarial_loss_reaches_only_its_own_side():
    loss, fake = AdversarialLoss(4), torch.rand(2, 3, 16, 16, requires_grad=True)
    for side, reached in enumerate([[True, False], [False, True]]):
        value = loss(fake, torch.rand(2, 3, 16, 16))[side]
        gradients = torch.autograd.grad(value, [fake, loss.critic[0].weight], allow_unused=True)
        assert [gradient is not None for gradient in gradients] == reached


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_evens_out_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(
        orthogonalise(torch.randn(3, *shape) * torch.logspace(0, 1, shape[1])).float()
    )
    assert values.min() > 0.6 and values.max() < 1.25

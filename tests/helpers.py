"""Tiny models and recipes that the tests share."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from minicontrolar.frido.diffusion import Denoising
from minicontrolar.frido.msvq import PyramidConfig
from minicontrolar.frido.recipes import FridoRecipe
from minicontrolar.frido.task import DenoiserTraining
from minicontrolar.frido.unet import DenoiserConfig
from minicontrolar.model import Generator, GeneratorConfig
from minicontrolar.recipes import Recipe
from minicontrolar.tasks.generator import GeneratorTraining
from minicontrolar.tasks.tokenizer import TokenizerTraining
from minicontrolar.training import Budget
from minicontrolar.vq import TokenizerConfig

ROOT = Path(__file__).parent.parent
GPUS = [
    pytest.param(
        name,
        marks=[
            pytest.mark.gpu,
            pytest.mark.skipif(not getattr(torch, name).is_available(), reason=f"no {name} device"),
        ],
    )
    for name in ("cuda", "mps")
]
TINY = Recipe(
    tokenizer=TokenizerConfig(codes=32, encoder_width=8, encoder_blocks=1, decoder_width=8, decoder_blocks=1),
    tokenizer_training=TokenizerTraining(sides=(16, 24), batch=2),
    tokenizer_budget=Budget(steps=2),
    generator=GeneratorConfig(width=16, depth=2, heads=2, encoder="small-cnn"),
    generator_training=GeneratorTraining(sides=(16, 24), batch_tokens=64),
    generator_budget=Budget(steps=2),
)
TINY_FRIDO = FridoRecipe(
    tokenizer=PyramidConfig(codes=32, encoder_width=8, decoder_width=8, decoder_blocks=1),
    tokenizer_training=TokenizerTraining(sides=(16, 16), batch=4),
    tokenizer_budget=Budget(steps=2),
    generator=DenoiserConfig(width=32, depth=1),
    generator_training=DenoiserTraining(side=16, batch=4, naming=0.1, pool=8),
    generator_budget=Budget(steps=2),
    defaults=Denoising(steps=2),
)


def random_generator(**settings):
    """No weight is zero: with the head as it starts, every logit is 0 and every comparison would pass."""
    torch.manual_seed(0)
    config = GeneratorConfig(**{"width": 32, "depth": 4, "heads": 2, "encoder": "small-cnn"} | settings)
    model = (
        Generator(config, F.normalize(torch.randn(20, 8)), stride=4, classes=3).eval().requires_grad_(False)
    )
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight) / max(1, weight[0].numel() / 32) ** 0.5
    return model


def same_weights(a, b):
    return all(
        torch.equal(x, y) for x, y in zip(a.state_dict().values(), b.state_dict().values(), strict=True)
    )

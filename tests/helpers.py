"""Tiny models and recipes that the tests share."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from minicontrolar.datasets import Scenes
from minicontrolar.frido.diffusion import Denoising
from minicontrolar.frido.msvq import PyramidConfig
from minicontrolar.frido.unet import DenoiserConfig
from minicontrolar.model import GeneratorConfig
from minicontrolar.recipes import FridoRecipe, Recipe
from minicontrolar.training import Budget
from minicontrolar.training.denoiser import DenoiserTraining
from minicontrolar.training.generator import GeneratorTraining
from minicontrolar.training.tokenizer import TokenizerTask, TokenizerTraining
from minicontrolar.variants.catalogue import build_generator
from minicontrolar.variants.generator import VariantConfig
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
    config = VariantConfig(**{"width": 32, "depth": 4, "heads": 2, "encoder": "small-cnn"} | settings)
    model = (
        build_generator(config, F.normalize(torch.randn(20, 8)), stride=4, classes=3)
        .eval()
        .requires_grad_(False)
    )
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight) / max(1, weight[0].numel() / 32) ** 0.5
    return model


def random_control(model, b, grid, seed=0):
    maps = torch.rand(b, 1, 4 * grid[0], 4 * grid[1], generator=torch.Generator().manual_seed(seed))
    return model.encode_control(maps.to(model.codebook.device))


def new_task(name, seed=0, device="cpu", data=None, **settings):
    torch.manual_seed(0)
    tokenizer, data = TINY.new_tokenizer(), data or Scenes(20)
    data.held_out = data.held_out[:4]
    if name == "tokenizer":
        torch.manual_seed(seed)
        return TokenizerTask(
            tokenizer, data, replace(TINY.tokenizer_training, **{"adversarial": 0.1} | settings), device
        )
    recipe = replace(TINY, generator_training=replace(TINY.generator_training, **settings))
    return recipe.new_task(data, tokenizer, seed, device)


def same_weights(a, b):
    return all(
        torch.equal(x, y) for x, y in zip(a.state_dict().values(), b.state_dict().values(), strict=True)
    )

"""Coarse-to-fine diffusion: the noise schedule, the training loss and the DDIM sampler.

Each scale has an ordinary diffusion of its own, given the finished coarser scales. The network predicts the
velocity, not the noise: near pure noise, the noise says almost nothing about the picture.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..common.layers import rms_norm
from ..common.settings import Denoising
from .unet import PyUNet

T = 1000
BETAS = torch.linspace(0.0015**0.5, 0.0155**0.5, T, dtype=torch.float64) ** 2  # the authors' schedule
ALPHA_BAR = (1 - BETAS).cumprod(0).float()  # the share of the variance that is still signal


def add_noise(clean: Tensor, noise: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """The forward process at times t (b,), in one jump: the noisy vectors, and their velocity."""
    alpha_bar = ALPHA_BAR.to(clean.device)[t][:, None, None, None]
    signal, rest = alpha_bar.sqrt(), (1 - alpha_bar).sqrt()
    return signal * clean + rest * noise, signal * noise - rest * clean


def destroy(pyramid: Sequence[Tensor], noises: Sequence[Tensor], step: int) -> list[Tensor]:
    """The paper's whole forward process, of scales * T steps: it ruins the finest scale first."""
    times = [min(step - T * finer, T) - 1 for finer in reversed(range(len(pyramid)))]
    return [z if t < 0 else add_noise(z, e, torch.tensor([t]))[0] for z, e, t in zip(pyramid, noises, times)]


def stage_loss(
    model: PyUNet,
    stage: int,
    pyramid: Sequence[Tensor],
    noises: Sequence[Tensor],
    t: Tensor,
    *condition: Tensor,
) -> Tensor:
    """How well `model` denoises one scale, given the true coarser scales with a little noise in them."""
    coarser = [z.lerp(noise, model.config.augmentation) for z, noise in zip(pyramid[:stage], noises)]
    noisy, velocity = add_noise(pyramid[stage], noises[stage], t)
    cond = model.prepare(stage, condition[0], condition[1], coarser, noisy.shape[2:])
    return F.mse_loss(model(noisy, t / T, cond), velocity)


def timesteps(steps: int) -> list[int]:
    """Evenly spaced, from the very last. The authors start lower, where the network expects some signal."""
    return [round(T * (1 - i / steps)) - 1 for i in range(steps)]


def ddim_step(
    noisy: Tensor, velocity: Tensor, t: int, next_t: int, eta: float = 0.0, fresh: Tensor | float = 0.0
) -> tuple[Tensor, Tensor]:
    """The vectors at the earlier time `next_t`, where -1 is the end, and the guess at the clean vectors."""
    alpha_bar = ALPHA_BAR[t].item()
    next_alpha_bar = ALPHA_BAR[next_t].item() if next_t >= 0 else 1.0
    clean = alpha_bar**0.5 * noisy - (1 - alpha_bar) ** 0.5 * velocity
    noise = (1 - alpha_bar) ** 0.5 * noisy + alpha_bar**0.5 * velocity
    sigma = eta * ((1 - next_alpha_bar) / (1 - alpha_bar) * (1 - alpha_bar / next_alpha_bar)) ** 0.5
    direction = max(0, 1 - next_alpha_bar - sigma**2) ** 0.5 * noise
    return next_alpha_bar**0.5 * clean + direction + sigma * fresh, clean


@dataclass(frozen=True)
class DenoisingStep:
    """The pyramid after one step: the finished scales, and last the one that is being denoised."""

    noisy: list[Tensor]
    guess: list[Tensor]


@torch.no_grad()
def denoise(
    model: PyUNet,
    tokens: Tensor,
    null: Tensor,
    grid: tuple[int, int],
    seeds: Sequence[int],
    settings: Denoising,
) -> Iterator[DenoisingStep]:
    """Turn noise into one pyramid for each condition in `tokens`, step by step. `grid` is the coarsest."""
    rngs, device = [torch.Generator().manual_seed(seed) for seed in seeds], tokens.device
    rows = 1 if settings.guidance == 1 or bool((tokens == null).all()) else 2  # guidance doubles the batch
    context, mask = model.encoder(torch.cat([tokens, null.expand_as(tokens)][:rows]))
    finished, times = list[Tensor](), timesteps(settings.steps)

    def randn(shape: Sequence[int]) -> Tensor:  # on the CPU, so a seed means the same on every device
        return torch.stack([torch.randn(shape, generator=rng) for rng in rngs]).to(device)

    for stage in range(model.scales):
        x = randn((model.code_dim, grid[0] << stage, grid[1] << stage))
        # Training shrank the coarser scales to make room for noise, so they are shrunk here too.
        coarser = [(1 - model.config.augmentation) * z for z in finished]
        cond = model.prepare(stage, context, mask, coarser, x.shape[2:])
        for t, next_t in zip(times, [*times[1:], -1]):
            velocity = model(x.repeat(rows, 1, 1, 1), x.new_full((1,), t / T), cond)
            if rows == 2:
                conditional, unconditional = velocity.chunk(2)
                velocity = unconditional.lerp(conditional, settings.guidance)
            x, guess = ddim_step(
                x, velocity, t, next_t, settings.eta, randn(x.shape[1:]) if settings.eta else 0.0
            )
            yield DenoisingStep([*finished, x], [*finished, guess])
        finished.append(rms_norm(x))  # as in training, where the latents have the noise's scale

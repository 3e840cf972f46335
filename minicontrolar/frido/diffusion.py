"""Coarse-to-fine diffusion: the noise schedule, the training loss and the DDIM sampler.

Each scale has an ordinary diffusion of its own, given the finished coarser scales. The network predicts the
velocity, not the noise: near pure noise, the noise says almost nothing about the picture.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import check_number
from .unet import PyUNet

T = 1000
BETAS = torch.linspace(0.0015**0.5, 0.0155**0.5, T, dtype=torch.float64) ** 2  # the authors' schedule
KEPT = (1 - BETAS).cumprod(0).float()  # alpha-bar: the share of the variance that is still signal


@dataclass(frozen=True)
class Denoising:
    steps: int = 12  # for each scale
    guidance: float = 2.0  # 1 is the plain model; more exaggerates the condition
    eta: float = 0.0  # 0 is plain DDIM; 1 adds as much fresh noise at each step as DDPM does

    def __post_init__(self) -> None:
        check_number("steps", self.steps, 1, T, whole=True)
        check_number("guidance", self.guidance, 0, 100)
        check_number("eta", self.eta, 0, 1)


def spread(vectors: Tensor) -> Tensor:
    """The tokenizer's vectors have length 1. Scale them to a mean square of 1, like the noise."""
    return F.normalize(vectors, dim=1) * vectors.shape[1] ** 0.5


def add_noise(clean: Tensor, noise: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """The forward process at times t (b,), in one jump: the noisy vectors, and their velocity."""
    kept = KEPT[t.cpu()].to(clean.device)[:, None, None, None]
    signal, rest = kept.sqrt(), (1 - kept).sqrt()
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
    given = model.prepare(stage, condition[0], condition[1], coarser, noisy.shape[2:])
    return F.mse_loss(model(noisy, t / T, given), velocity)


def timesteps(steps: int) -> list[int]:
    """Evenly spaced, from the very last. The authors start lower, where the network expects some signal."""
    return [round(T * (1 - i / steps)) - 1 for i in range(steps)]


def ddim_step(
    noisy: Tensor, velocity: Tensor, t: int, next_t: int, eta: float = 0.0, fresh: Tensor | float = 0.0
) -> tuple[Tensor, Tensor]:
    """The vectors at the earlier time `next_t`, where -1 is the end, and the guess at the clean vectors."""
    kept, next_kept = KEPT[t].item(), KEPT[next_t].item() if next_t >= 0 else 1.0
    clean = kept**0.5 * noisy - (1 - kept) ** 0.5 * velocity
    noise = (1 - kept) ** 0.5 * noisy + kept**0.5 * velocity
    sigma = eta * ((1 - next_kept) / (1 - kept) * (1 - kept / next_kept)) ** 0.5
    return next_kept**0.5 * clean + max(0, 1 - next_kept - sigma**2) ** 0.5 * noise + sigma * fresh, clean


@dataclass(frozen=True)
class Moment:
    """The pyramid after one step: the finished scales, and last the one that is being denoised."""

    noisy: list[Tensor]
    guess: list[Tensor]


@torch.no_grad()
def denoise(
    model: PyUNet, tokens: Tensor, null: Tensor, grid: tuple[int, int], seeds: Sequence[int], how: Denoising
) -> Iterator[Moment]:
    """Turn noise into one pyramid for each condition in `tokens`, step by step. `grid` is the coarsest."""
    rngs, device = [torch.Generator().manual_seed(seed) for seed in seeds], tokens.device
    rows = 1 if how.guidance == 1 or bool((tokens == null).all()) else 2  # guidance doubles the batch
    context, real = model.encoder(torch.cat([tokens, null.expand_as(tokens)][:rows]))
    finished, times = list[Tensor](), timesteps(how.steps)

    def draw_noise(shape: Sequence[int]) -> Tensor:  # on the CPU, so a seed means the same on every device
        return torch.stack([torch.randn(shape, generator=rng) for rng in rngs]).to(device)

    for stage in range(model.scales):
        x = draw_noise((model.code_dim, grid[0] << stage, grid[1] << stage))
        # Training shrank the coarser scales to make room for noise, so they are shrunk here too.
        coarser = [(1 - model.config.augmentation) * z for z in finished]
        given = model.prepare(stage, context, real, coarser, x.shape[2:])
        for t, next_t in zip(times, [*times[1:], -1]):
            velocity = model(x.repeat(rows, 1, 1, 1), x.new_full((1,), t / T), given)
            if rows == 2:
                conditional, unconditional = velocity.chunk(2)
                velocity = unconditional.lerp(conditional, how.guidance)
            x, guess = ddim_step(x, velocity, t, next_t, how.eta, draw_noise(x.shape[1:]) if how.eta else 0.0)
            yield Moment([*finished, x], [*finished, guess])
        finished.append(spread(x))

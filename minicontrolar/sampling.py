"""The one decoding loop (Eq. 1 and 2), for every order and fusion. Axes: b pictures, n cells, v codes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from .common.settings import Sampling
from .model import Generator

FREE = -1  # among known tokens, a cell that is still to be sampled


def cfg(cond: Tensor, uncond: Tensor, scale: float) -> Tensor:
    """Classifier-free guidance: go `scale` times as far as the conditions move the logits."""
    return uncond.lerp(cond, scale)  # uncond + scale * (cond - uncond)


def top_k_top_p_filter(logits: Tensor, top_k: int = 0, top_p: float = 1.0) -> Tensor:
    """Keep the `top_k` likeliest codes, and of those the fewest whose probability reaches `top_p`."""
    if 0 < top_k < logits.shape[-1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[..., -1:], -torch.inf)
    if top_p < 1:
        ranked = logits.sort(descending=True).values
        cumulative = ranked.softmax(-1).cumsum(-1)
        last = (cumulative[..., :-1] < top_p).sum(-1, keepdim=True)
        logits = logits.masked_fill(logits < ranked.gather(-1, last), -torch.inf)
    return logits


def min_p_filter(logits: Tensor, unguided: Tensor, min_p: float) -> Tensor:
    """Drop the codes that, before guidance, were less than `min_p` times as likely as the best."""
    limit = unguided.amax(-1, keepdim=True) + math.log(min_p)
    shortfall = (limit - unguided).relu_()
    return logits.sub(shortfall, alpha=1e36)  # on a CPU, several times faster than a boolean mask


def seeded(seeds: Sequence[int], device: torch.device) -> list[torch.Generator]:
    """One for each picture, so that a picture does not depend on the others in its batch."""
    return [torch.Generator(device).manual_seed(seed) for seed in seeds]


def gumbel_noise(rngs: Sequence[torch.Generator], slots: int, codes: int, device: torch.device) -> Tensor:
    """(b, slots, v): -log(-log(uniform))."""
    uniform = torch.empty(len(rngs), slots, codes, device=device)
    for row, rng in zip(uniform, rngs):
        row.uniform_(generator=rng)
    return uniform.clamp_(min=1e-20).log_().neg_().log_().neg_()


def sample_logits(logits: Tensor, settings: Sampling, noise: Tensor) -> Tensor:
    """(b, slots, v) -> tokens (b, slots). The largest of logits + Gumbel noise follows the softmax."""
    if settings.temperature < 1e-6:
        return logits.argmax(-1)
    logits = top_k_top_p_filter(logits / settings.temperature, settings.top_k, settings.top_p)
    return (logits + noise).argmax(-1)


class Guided:
    """The model under guidance: further rows of its batch run the same pictures without their prompt."""

    def __init__(
        self,
        model: Generator,
        labels: Tensor,
        control: Tensor | None,
        grid: tuple[int, int],
        settings: Sampling,
    ) -> None:
        self.model, self.settings = model, replace(settings, strength=0) if control is None else settings
        blank = torch.full_like(labels, model.no_prompt)
        self.branches = self.settings.uncond_branches(prompted=not labels.equal(blank))
        strength = torch.tensor([self.settings.strength, *self.branches]).repeat_interleave(len(labels))
        if control is not None and len(control) > 1:
            control = control.repeat(1 + len(self.branches), 1, 1)
        self.cond = model.condition(
            torch.cat([labels] + [blank] * len(self.branches)), control, grid, strength
        )
        self.cache = model.new_cache(self.cond)

    def logits(self, tokens: Tensor, slots: slice) -> Tensor:
        rows = tokens.repeat(1 + len(self.branches), 1)
        unguided, *unconds = self.model(rows, self.cond, slots, self.cache).split(len(tokens))
        logits = unguided
        for uncond, scale in zip(unconds, self.branches.values()):
            logits = cfg(logits, uncond, scale)
        return min_p_filter(logits, unguided, self.settings.min_p) if self.settings.min_p else logits


@torch.inference_mode()
def sample(
    model: Generator,
    labels: Tensor,
    control: Tensor | None,
    grid: tuple[int, int],
    seeds: Sequence[int],
    settings: Sampling,
    known: Tensor | None = None,
) -> Tensor:
    """Tokens (b, h, w) from labels (b,) and control tokens (b or 1, n, _). Those in `known` are kept."""
    guided = Guided(model, labels, control, grid, settings)
    rngs = seeded(seeds, labels.device)
    tokens = labels.new_zeros(len(labels), grid[0] * grid[1])
    for slots in guided.cond.plan.passes():
        logits = guided.logits(tokens, slots)
        noise = gumbel_noise(rngs, logits.shape[1], logits.shape[2], logits.device)
        tokens[:, guided.cond.plan.cells[slots]] = sample_logits(logits, settings, noise)
        if known is not None:
            tokens = torch.where(known.flatten(1) == FREE, tokens, known.flatten(1))
    return tokens.unflatten(1, grid)

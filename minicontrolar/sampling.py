"""The one decoding loop, for every order and fusion. Axes: b pictures, (h, w) the token grid, v codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .errors import check_number
from .model import Generator
from .speed import fast_passes, kept_code_table, product

FREE = -1  # among known tokens, a cell that is still to be drawn


@dataclass(frozen=True)
class Sampling:
    strength: float = 1.0  # scales the control; 0 ignores it
    guidance: float = 2.0  # 1 is the plain model; more exaggerates prompt and control
    temperature: float = 1.0  # 0 always takes the likeliest token
    top_k: int = 0  # 0 keeps every code
    top_p: float = 1.0
    prompt_guidance: float = 1.0  # exaggerates the prompt alone, before `guidance` applies
    min_p: float = 0.0  # guidance may only choose codes that are this likely, relative to the likeliest

    def __post_init__(self) -> None:
        check_number("strength", self.strength, 0, 10)
        check_number("guidance", self.guidance, 0, 100)
        check_number("prompt_guidance", self.prompt_guidance, 0, 100)
        check_number("temperature", self.temperature, 0, 100)
        check_number("top_k", self.top_k, 0, whole=True)
        check_number("top_p", self.top_p, 0, 1)
        check_number("min_p", self.min_p, 0, 1)


def guide(conditional: Tensor, unconditional: Tensor, guidance: float) -> Tensor:
    """Classifier-free guidance: go `guidance` times as far as the conditions move the logits."""
    return unconditional.lerp(conditional, guidance)  # unconditional + guidance * their difference


def truncate(logits: Tensor, top_k: int = 0, top_p: float = 1.0) -> Tensor:
    """Keep the `top_k` likeliest codes, and of those the fewest whose probability reaches `top_p`."""
    if 0 < top_k < logits.shape[-1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[..., -1:], -torch.inf)
    if top_p < 1:
        ranked = logits.sort(descending=True).values
        last = (ranked.softmax(-1).cumsum(-1)[..., :-1] < top_p).sum(-1, keepdim=True)
        logits = logits.masked_fill(logits < ranked.gather(-1, last), -torch.inf)
    return logits


def rule_out(logits: Tensor, plain: Tensor, min_p: float) -> Tensor:
    """Drop the codes that are less than `min_p` times as likely as the best under the `plain` logits.

    Strong guidance can favour a code that the model finds absurd, just as its rival finds it more so.
    """
    gap = plain - plain.amax(-1, keepdim=True)
    # A huge penalty below the limit. On a CPU, this arithmetic is several times faster than a boolean mask.
    return gap.sub_(math.log(min_p)).clamp_(max=0).mul_(1e36).add_(logits)


def draw(logits: Tensor, settings: Sampling, rngs: Sequence[torch.Generator]) -> Tensor:
    """(b, slots, v) -> tokens (b, slots).

    The largest of logits + Gumbel noise is a sample from the softmax. The noise depends on the seed alone,
    so a small change to a setting changes few tokens.
    """
    if settings.temperature < 1e-6:
        return logits.argmax(-1)
    if settings.temperature != 1:
        logits = logits / settings.temperature
    noise = torch.empty(logits.shape, pin_memory=logits.is_cuda)
    for uniform, rng in zip(noise, rngs):  # on the CPU, so that a seed means the same on every device
        uniform.uniform_(generator=rng)
    noise = noise.to(logits.device, non_blocking=logits.is_cuda).clamp_(min=1e-20).log_().neg_().log_().neg_()
    return noise.add_(truncate(logits, settings.top_k, settings.top_p)).argmax(-1)


def guidance_rows(
    labels: Tensor, no_prompt: int, settings: Sampling, controlled: bool
) -> list[tuple[Tensor, float, float]]:
    """The batch's parts as (labels, strength, guidance): the pictures, then each rival to guide away from."""
    blank, strength = torch.full_like(labels, no_prompt), settings.strength * controlled
    rivals = [(blank, strength, settings.prompt_guidance), (blank, 0.0, settings.guidance)]
    if not strength:  # the two rivals are one
        rivals = [(blank, 0.0, settings.prompt_guidance * settings.guidance)]
    useful = [
        rival for rival in rivals if rival[2] != 1 and (rival[1] != strength or not labels.equal(blank))
    ]
    return [(labels, strength, 1.0), *useful]


def sample(
    model: Generator,
    labels: Tensor,
    control: Tensor | None,
    grid: tuple[int, int],
    seeds: Sequence[int],
    settings: Sampling,
    shares: Tensor | None = None,
    known: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Token grids (b, h, w), one for each label and seed.

    `control` and `shares` are for each picture, or once for all. Tokens in `known` (1, h, w) are kept.
    """
    b, rngs = len(labels), [torch.Generator().manual_seed(seed) for seed in seeds]
    row_labels, strengths, amounts = zip(
        *guidance_rows(labels, model.no_prompt, settings, control is not None)
    )
    with torch.inference_mode(), torch.autocast(labels.device.type, enabled=False):
        strength = torch.tensor(strengths).repeat_interleave(b)
        given = model.condition(
            torch.cat(row_labels), control, grid, strength, shares, kept_code_table(model)
        )
        tokens = labels.new_zeros(len(amounts), b, grid[0] * grid[1])
        head = model.output_layer(given)
        passes = fast_passes(model, given, tokens.flatten(0, 1), dtype)
        for features, slots in zip(passes, given.plan.passes(), strict=True):
            # The head is linear, so guiding its inputs is guiding the logits, for a fraction of the work.
            plain, *rivals = features.split(b)
            guided, cells = plain, given.plan.cells[slots]
            for rival, amount in zip(rivals, amounts[1:]):
                guided = guide(guided, rival, amount)
            if settings.min_p:
                logits, unguided = product(model.head(torch.stack([guided, plain])), *head)
                logits = rule_out(logits, unguided, settings.min_p)
            else:
                logits = product(model.head(guided), *head)
            drawn = draw(logits, settings, rngs)
            if known is not None:
                kept = known.flatten(1)[:, cells]
                drawn = torch.where(kept == FREE, drawn, kept)
            tokens[:, :, cells] = drawn  # all rows of a picture share its tokens
    return tokens[0].unflatten(1, grid).clone()  # an ordinary tensor, which can be edited or trained on

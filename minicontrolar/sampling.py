"""The one decoding loop, for every order and fusion. Axes: b pictures, (h, w) the token grid, v codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .errors import check_number
from .model import Generator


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
    return unconditional + guidance * (conditional - unconditional)


def truncate(logits: Tensor, top_k: int = 0, top_p: float = 1.0) -> Tensor:
    """Keep the `top_k` likeliest codes, and of those the fewest whose probability reaches `top_p`."""
    if 0 < top_k < logits.shape[-1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[..., -1:], -torch.inf)
    if top_p < 1:
        ranked = logits.sort(descending=True).values
        last = (ranked.softmax(-1).cumsum(-1)[..., :-1] < top_p).sum(-1, keepdim=True)
        logits = logits.masked_fill(logits < ranked.gather(-1, last), -torch.inf)
    return logits


def draw(logits: Tensor, settings: Sampling, rngs: Sequence[torch.Generator]) -> Tensor:
    """(b, slots, v) -> tokens (b, slots).

    The largest of logits + Gumbel noise is a sample from the softmax. The noise depends on the seed alone,
    so a small change to a setting changes few tokens.
    """
    if settings.temperature < 1e-6:
        return logits.argmax(-1)
    logits = truncate(logits / settings.temperature, settings.top_k, settings.top_p)
    uniform = torch.stack([torch.rand(logits.shape[1:], generator=rng) for rng in rngs]).to(logits.device)
    return (logits - (-uniform.clamp(min=1e-20).log()).log()).argmax(-1)


@torch.no_grad()
def sample(
    model: Generator,
    labels: Tensor,
    control: Tensor | None,
    grid: tuple[int, int],
    seeds: Sequence[int],
    settings: Sampling,
) -> Tensor:
    """Token grids (b, h, w), one for each label and seed. `control` has a map for each, or one for all."""
    b, device = len(labels), labels.device
    rngs = [torch.Generator().manual_seed(seed) for seed in seeds]
    strength = torch.full((b,), float(settings.strength), device=device)
    no_prompt = torch.full_like(labels, model.no_prompt)
    # Each kind of guidance gives every picture one more row in the batch, to be guided away from.
    rivals = [(no_prompt, strength, settings.prompt_guidance), (no_prompt, 0 * strength, settings.guidance)]
    rivals = [rival for rival in rivals if rival[2] != 1]
    row_labels, row_strengths, amounts = zip((labels, strength, 1.0), *rivals)
    if control is not None and len(control) > 1:
        control = control.repeat(len(amounts), 1, 1, 1)

    given = model.condition(torch.cat(row_labels), control, grid, torch.cat(row_strengths))
    cache = model.new_cache(given.plan)
    tokens = labels.new_zeros(len(amounts) * b, grid[0] * grid[1])
    for slots in given.plan.passes():
        logits, *others = model(tokens, given, slots, cache).float().split(b)
        # Strong guidance can favour a code that the model finds absurd, just as its rival finds it more so.
        absurd = (logits - logits.amax(-1, keepdim=True)).exp() < settings.min_p
        for other, amount in zip(others, amounts[1:]):
            logits = guide(logits, other, amount)
        drawn = draw(logits.masked_fill(absurd, -torch.inf), settings, rngs)
        tokens[:, given.plan.cells[slots]] = drawn.repeat(len(amounts), 1)  # all rows share the picture
    return tokens[:b].unflatten(1, grid)

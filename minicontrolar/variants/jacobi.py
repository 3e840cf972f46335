"""Speculative Jacobi decoding (arXiv 2410.01699, 2510.24211): raster order's own tokens, in fewer passes.

Once its Gumbel noise is fixed, a token is a function of the tokens before it. So run a window of guesses in
one pass. The first result is right, and so is each one that follows only right guesses. The other results are
the next guesses, and since they keep their noise, they often survive.

A transformer can forget just the slots that read a wrong guess. Mamba has mixed them into its state, so it
goes back to its state before the pass, and reads the right tokens again at the start of the next one.
"""

from collections.abc import Sequence
from copy import copy

import torch
from torch import Tensor

from ..backbones.attention import KVCache
from ..common.settings import Sampling
from ..model import Generator
from ..sampling import Guided, gumbel_noise, sample_logits, seeded

ROOM = 32  # slots in one pass, over all rows, that cost little more than one
WIDEST = 12
MOST_BEHIND = 8  # tokens to read again. Then a pass with no guess lets the state catch up.
PATIENCE = 4  # passes with no right guess. Then guessing rests, each time for twice as long.


@torch.inference_mode()
def jacobi_sample(
    model: Generator,
    labels: Tensor,
    control: Tensor | None,
    grid: tuple[int, int],
    seeds: Sequence[int],
    settings: Sampling,
) -> Tensor:
    """`sampling.sample`, for a transformer or Mamba in raster order."""
    guided = Guided(model, labels, control, grid, settings)
    rngs = seeded(seeds, labels.device)
    n, widest = grid[0] * grid[1], max(1, min(WIDEST, ROOM // len(guided.cond.prompt)))
    tokens, waiting = labels.new_zeros(len(labels), n), list[Tensor]()  # the noise of the cells to come
    can_forget = isinstance(guided.cache[0], KVCache)
    done, behind, misses, rest, resume = 0, 0, 0, 8, 0
    while done < n:
        window = min(n - done, widest if done >= resume and behind < MOST_BEHIND else 1)
        slots, before = slice(done, done + window), [] if can_forget else [*map(copy, guided.cache)]
        logits = guided.logits(tokens, slice(done - behind, slots.stop))[:, behind:]
        if (new := window - len(waiting)) > 0:
            waiting += gumbel_noise(rngs, new, logits.shape[2], logits.device).unbind(1)
        results = sample_logits(logits, settings, torch.stack(waiting[:window], dim=1))

        right = (results == tokens[:, slots])[:, :-1].all(0)
        accepted = 1 + int(right.cumprod(0).sum())
        tokens[:, slots] = results
        if accepted == window:
            behind = 0
        elif can_forget:
            for layer in guided.cache:
                layer.length -= window - accepted
        else:
            guided.cache, behind = before, behind + accepted
        done, waiting = done + accepted, waiting[accepted:]
        misses = 0 if accepted > 1 or window == 1 else misses + 1
        if misses == PATIENCE:
            rest, resume = 2 * rest, done + rest
    return tokens.unflatten(1, grid)

"""Speculative Jacobi decoding (arXiv 2410.01699, 2510.24211): raster order's own tokens, in fewer passes.

Once its Gumbel noise is fixed, a token is a function of the tokens before it. So run a window of guesses in
one pass. The first result is right, and so is each one that follows only right guesses. The other results are
the next guesses, and since they keep their noise, they often survive.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..common.settings import Sampling
from ..model import Generator
from ..sampling import Guided, gumbel_noise, sample_logits, seeded

ROOM = 32  # slots in one pass, over all rows, that cost little more than one
WIDEST = 12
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
    """`sampling.sample`, for a transformer in raster order."""
    guided = Guided(model, labels, control, grid, settings)
    rngs = seeded(seeds, labels.device)
    n, widest = grid[0] * grid[1], max(1, min(WIDEST, ROOM // len(guided.cond.prompt)))
    tokens, waiting = labels.new_zeros(len(labels), n), list[Tensor]()  # the noise of the cells to come
    done, misses, rest, resume = 0, 0, 8, 0
    while done < n:
        window = min(n - done, widest if done >= resume else 1)
        slots = slice(done, done + window)
        logits = guided.logits(tokens, slots)
        if (new := window - len(waiting)) > 0:
            waiting += gumbel_noise(rngs, new, logits.shape[2], logits.device).unbind(1)
        results = sample_logits(logits, settings, torch.stack(waiting[:window], dim=1))

        right = (results == tokens[:, slots])[:, :-1].all(0)
        accepted = 1 + int(right.cumprod(0).sum())
        tokens[:, slots] = results
        for layer in guided.cache:  # forget the slots that read a wrong guess
            layer.length -= window - accepted
        done, waiting = done + accepted, waiting[accepted:]
        misses = 0 if accepted > 1 or window == 1 else misses + 1
        if misses == PATIENCE:
            rest, resume = 2 * rest, done + rest
    return tokens.unflatten(1, grid)

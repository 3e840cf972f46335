"""Frido's sampling beside the same network run as the authors' code runs it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...common.layers import rms_norm
from ...frido.diffusion import Denoising, T, ddim_step, timesteps
from ...pipeline.loading import load
from .measure import Rows, seconds

LABELS = ["red cube", "blue sphere"]


@torch.no_grad()
def authors_way(pipe: Any, tokens: Tensor, settings: Denoising) -> list[Tensor]:
    """Each stage on the finest grid, maps and keys made at each step, and guidance in two calls."""
    model, side = pipe.denoiser, pipe.card.side // pipe.tokenizer.config.fine_stride
    conditions = [model.encoder(x) for x in (tokens, pipe.null.expand_as(tokens))]
    finished, times = list[Tensor](), timesteps(settings.steps)
    for stage in range(model.scales):
        x = torch.randn(len(tokens), model.code_dim, side, side, device=tokens.device)
        for t, next_t in zip(times, [*times[1:], -1]):
            both = [
                model(x, x.new_full((1,), t / T), model.prepare(stage, *c, finished, x.shape[2:]))
                for c in conditions
            ]
            x, _ = ddim_step(x, both[1].lerp(both[0], settings.guidance), t, next_t)
        finished.append(rms_norm(F.avg_pool2d(x, 2 ** (model.scales - 1 - stage))))
    return finished


def beside_authors(count: int, device: torch.device, repeats: int) -> Rows:
    pipe = load("frido", device)
    settings, tokens = pipe.card.defaults, pipe.tokens(labels=LABELS).expand(count, -1, -1)
    works = [
        lambda: pipe.generate(labels=LABELS, seed=0, num_images=count),
        lambda: pipe.decode(pipe.tokenizer.tokens(authors_way(pipe, tokens, settings))),
    ]
    rounds = [[seconds(work, device) for work in works] for _ in range(repeats + 1)]  # in turn, to be fair
    ours, theirs = map(min, zip(*rounds[1:]))
    row = {"`frido`, 64x64: pictures": count, "Steps": f"2 x {settings.steps}", "Ours": f"{ours:.3g} s"}
    return [row | {"The authors' way": f"{theirs:.3g} s", "Speed-up": f"{theirs / ours:.1f}x"}]

"""PyU-Net: one U-Net that denoises every scale of the pyramid.

A stage has only three small layers of its own: a way in, a way out, and a reader of the coarser scales.
Axes: b pictures, c channels, (h, w) the stage's grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.errors import InputError, look_up
from .blocks import GUIDE_WIDTH, HEAD_WIDTH, PLACE_WIDTH, Attention, Known, Residual
from .condition_encoder import ConditionEncoder, fourier
from .msvq import join_scales

# The paper's ablation. Without modulation, the coarser scales are stacked onto the noisy input.
SHARINGS = {"separate": "a U-Net for each stage", "shared": "one U-Net", "modulated": "one U-Net with CFM"}
BOXES = {"fourier": "one token a box, and places in the U-Net", "corners": "the paper's three tokens a box"}


@dataclass(frozen=True)
class DenoiserConfig:
    width: int = 64  # on the stage's own grid; the level below has twice this
    depth: int = 2  # pairs of blocks on the level below
    sharing: str = "modulated"
    boxes: str = "fourier"
    augmentation: float = 0.1  # the paper's alpha: the share of noise in the coarser scales, in training

    def __post_init__(self) -> None:
        look_up(SHARINGS, self.sharing, "sharing")
        look_up(BOXES, self.boxes, "form for boxes")
        if self.width < 1 or self.width % HEAD_WIDTH or self.depth < 1 or not 0 <= self.augmentation <= 1:
            raise InputError(
                "width must be a multiple of 32, depth at least 1, and augmentation from 0 to 1."
            )


@dataclass(frozen=True)
class Prepared:
    """All that stays the same during a stage. It is computed once, and the model keeps none of it."""

    stage: int
    summary: Tensor  # (b, _) the stage's embedding and the gist of the condition
    stacked: Tensor  # (b, c, h, w) what is added to the input
    blocks: dict[nn.Module, tuple[Any, ...]]  # modulation maps, and the condition's keys and values


class Trunk(nn.Module):
    """Two levels: the stage's grid, and one half as fine."""

    def __init__(self, width: int, depth: int, modulated: bool) -> None:
        super().__init__()
        wide = 2 * width

        def pair(channels: int) -> list[Any]:
            return [Residual(channels, wide, modulated), Attention(channels, wide, whole=channels == wide)]

        self.before, self.after = nn.ModuleList(pair(width)), nn.ModuleList(pair(width)[::-1])
        self.below = nn.ModuleList(block for _ in range(depth) for block in pair(wide))
        self.down, self.up = nn.Conv2d(width, wide, 3, stride=2, padding=1), nn.Conv2d(wide, 4 * width, 1)

    def prepare(self, top: Known, bottom: Known) -> dict[nn.Module, tuple[Any, ...]]:
        levels: list[tuple[Any, Known]] = [(self.before, top), (self.below, bottom), (self.after, top)]
        return {block: block.prepare(known) for blocks, known in levels for block in blocks}

    def forward(self, x: Tensor, time_emb: Tensor, prepared: dict[nn.Module, tuple[Any, ...]]) -> Tensor:
        def through(blocks: nn.ModuleList, x: Tensor) -> Tensor:
            for block in blocks:
                x = block(x, time_emb, *prepared[block])
            return x

        skip = through(self.before, x)
        x = F.pixel_shuffle(self.up(through(self.below, self.down(skip))), 2)
        return through(self.after, skip + x[..., : skip.shape[2], : skip.shape[3]])


class PyUNet(nn.Module):
    def __init__(self, config: DenoiserConfig, scales: int, code_dim: int, symbols: int) -> None:
        super().__init__()
        self.config, self.scales, self.code_dim = config, scales, code_dim
        width, stages = config.width, range(scales)
        self.modulated = config.sharing == "modulated" and scales > 1
        self.encoder = ConditionEncoder(symbols, 2 * width)
        self.time = nn.Sequential(nn.Linear(12, 2 * width), nn.SiLU(), nn.Linear(2 * width, 2 * width))
        self.stages, self.gist = nn.Embedding(scales, 2 * width), nn.Linear(2 * width, 2 * width)
        self.place = nn.Linear(PLACE_WIDTH, width, bias=False)
        self.ways_in = nn.ModuleList(nn.Conv2d(code_dim, width, 3, padding=1) for _ in stages)
        self.readers = nn.ModuleList(  # each doubles the grid
            nn.ConvTranspose2d(s * code_dim, GUIDE_WIDTH if self.modulated else width, 4, 2, 1)
            for s in stages[1:]
        )
        trunks = scales if config.sharing == "separate" else 1
        self.trunks = nn.ModuleList(Trunk(width, config.depth, self.modulated) for _ in range(trunks))
        self.ways_out = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(8, width), nn.SiLU(), nn.Conv2d(width, code_dim, 3, padding=1))
            for _ in stages
        )

    def trunk(self, stage: int) -> Any:
        return self.trunks[stage % len(self.trunks)]

    def places(self, grid: Sequence[int], device: torch.device) -> Tensor:
        """Where each cell lies, as fractions like a box's. The paper's U-Net is not told."""
        y, x = ((torch.arange(side, device=device) + 0.5) / side for side in grid)
        return fourier(torch.cartesian_prod(y, x)) * (self.config.boxes == "fourier")

    def prepare(
        self, stage: int, context: Tensor, mask: Tensor, coarser: Sequence[Tensor], grid: Sequence[int]
    ) -> Prepared:
        """Once for each stage. `context` and `mask` come from `self.encoder`."""
        top, bottom = (self.places(g, context.device) for g in (grid, [-(-side // 2) for side in grid]))
        stacked, guide = self.place(top).T.unflatten(1, tuple(grid)), None
        if coarser:
            read = self.readers[stage - 1](join_scales(coarser)).contiguous(memory_format=torch.channels_last)
            stacked, guide = (
                (stacked, read)
                if self.modulated
                else (stacked + read.repeat(len(mask) // len(read), 1, 1, 1), None)
            )
        halved = None if guide is None else F.avg_pool2d(guide, 2)
        blocks = self.trunk(stage).prepare(
            Known(context, mask, guide, top), Known(context, mask, halved, bottom)
        )
        return Prepared(stage, self.stages.weight[stage] + self.gist(context[:, 0]), stacked, blocks)

    def forward(self, noisy: Tensor, time: Tensor, cond: Prepared) -> Tensor:
        """One scale's noisy vectors (b, c, h, w), and times (b,) from 0 to 1 -> the velocity (b, c, h, w)."""
        time_emb = F.silu(self.time(fourier(time[:, None])) + cond.summary)
        x = self.ways_in[cond.stage](noisy.contiguous(memory_format=torch.channels_last))
        x = self.trunk(cond.stage)(x + cond.stacked.to(x.dtype), time_emb, cond.blocks)
        return self.ways_out[cond.stage](x).float()

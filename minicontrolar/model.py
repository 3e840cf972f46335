"""The generator: tokens so far + prompt + control -> logits. One forward pass trains, decodes and scores.

Axes: b pictures, (h, w) the token grid, n = h * w cells or slots, d the model's width, v codes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .backbones import BACKBONES, Cache
from .common.errors import InputError, look_up
from .common.layers import pad_to_grid
from .common.settings import Settings, setting
from .conditional_decoding import ConditionalDecoding
from .encoder import ENCODERS
from .orders import ORDERS, Plan, on_fixed_grid
from .prefilling import Prefilling

ALL_SLOTS = slice(None)
FUSIONS: dict[str, Callable[..., Any]] = {
    "conditional_decoding": ConditionalDecoding,
    "prefilling": Prefilling,
}


@dataclass(frozen=True)
class GeneratorConfig(Settings):
    width: int = 192
    depth: int = 6
    heads: int = 4
    order: str = "wavefront"
    fusion: str = "conditional_decoding"
    encoder: str = "cnn"
    backbone: str = "transformer"
    prompt_everywhere: bool = True  # the paper gives the class to the first slot only
    fixed_grid: int = setting(0)  # the side of the authors' position grid; 0 gives true rows and columns

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.width, self.depth, self.heads) < 1 or self.width % (4 * self.heads):
            raise InputError("width, depth and heads must be positive, and width a multiple of 4 * heads.")


@dataclass(frozen=True)
class Conditioning:
    """All that is known before the first token. It is computed once, and the model keeps none of it."""

    plan: Plan
    codes: Tensor  # (v + 1, d) the embedding of each code, then zeros for "no token"
    prompt: Tensor  # (b, 2, d) one vector for the input and one for the output
    control: Tensor  # (b, ...) as the fusion prepared it


class Generator(nn.Module):
    codebook: Tensor
    linear = staticmethod(F.linear)  # variants/fast_linear.py swaps in a quicker one

    def __init__(
        self, config: GeneratorConfig, codebook: Tensor, stride: int, classes: int, control_channels: int = 1
    ) -> None:
        super().__init__()
        self.config, self.stride = config, stride
        self.no_prompt = classes  # the label after the last class
        width = config.width

        self.order = look_up(ORDERS, config.order, "order")
        self.encoder = look_up(ENCODERS, config.encoder, "encoder")(control_channels, stride)
        self.fusion = look_up(FUSIONS, config.fusion, "fusion")(self.encoder.width, width, config.depth)
        self.backbone = look_up(BACKBONES, config.backbone, "backbone")(width, config.depth, config.heads)
        self.prompts = nn.Parameter(0.1 * torch.randn(classes + 1, 2, width))

        # LlamaGen learns a free row for each code. We compute the rows from the tokenizer's vectors, so
        # that codes which look alike share what they learn: there is too little data to learn each alone.
        self.register_buffer("codebook", codebook.detach().clone())
        lift = nn.Linear(codebook.shape[1], width)
        self.code_features = nn.Sequential(lift, nn.GELU(), nn.Linear(width, width), nn.GELU())
        parents = self.order(1, 1).parents.shape[1]
        self.embedding = nn.Linear(parents * width, width, bias=False)
        self.head = nn.Linear(width, width, bias=False)
        self.code_bias = nn.Parameter(torch.zeros(len(codebook)))
        nn.init.normal_(lift.weight)  # its inputs are unit vectors
        nn.init.zeros_(self.head.weight)

    def encode_control(self, maps: Tensor) -> Tensor:
        """Maps (b, channels, height, width) in [0, 1] -> control tokens (b, n, _)."""
        return self.encoder(pad_to_grid(maps, self.stride))

    def embed_prompt(self, labels: Tensor) -> Tensor:
        return self.prompts[labels]

    def condition(
        self, labels: Tensor, control: Tensor | None, grid: tuple[int, int], strength: float | Tensor = 1.0
    ) -> Conditioning:
        """Labels (b,) and control tokens (b or 1, n, _). Strength 0 is the same as no control."""
        b, n, device = len(labels), grid[0] * grid[1], labels.device
        plan = self.order(*grid, device)
        if self.config.fixed_grid:
            plan = on_fixed_grid(plan, self.config.fixed_grid)
        if control is None:
            control, strength = torch.zeros(1, n, self.encoder.width, device=device), 0.0
        if control.shape[1:-1] != (n,):
            raise InputError(f"Control tokens of shape {tuple(control.shape)} do not fit the grid {grid}.")
        strength = torch.as_tensor(strength, dtype=torch.float32, device=device).expand(b)
        prepared = self.fusion.prepare(control, plan, strength)
        codes = F.pad(self.code_features(self.codebook), (0, 0, 0, 1))
        return Conditioning(plan, codes, self.embed_prompt(labels), prepared)

    def new_cache(self, cond: Conditioning) -> Cache:
        return self.backbone.new_cache(self.fusion.sequence_length(len(cond.plan.cells)))

    def embed(self, tokens: Tensor, cond: Conditioning, slots: slice) -> Tensor:
        """The input of each slot: the tokens of its parent cells, and the prompt. (b, n) -> (b, slots, d)."""
        tokens = F.pad(tokens, (0, 1), value=len(cond.codes) - 1)  # the cell n, which is "no cell"
        parents = F.embedding(tokens[:, cond.plan.parents[slots]], cond.codes)
        prompt = cond.prompt[:, :1]
        if not self.config.prompt_everywhere:
            prompt = prompt * (cond.plan.cells[slots, None] == 0)
        return self.embedding(parents.flatten(2)) + prompt

    def unembed(self, x: Tensor, cond: Conditioning) -> Tensor:
        """(b, slots, d) -> logits (b, slots, v), by comparing with each code's embedding."""
        if self.config.prompt_everywhere:
            x = x + cond.prompt[:, 1:]  # a short way from the class to its colours
        return self.linear(self.head(x), cond.codes[:-1], self.code_bias)

    def forward(
        self, tokens: Tensor, cond: Conditioning, slots: slice = ALL_SLOTS, cache: Cache | None = None
    ) -> Tensor:
        """Tokens by cell (b, n) -> logits (b, slots, v). Slot i predicts the cell `cond.plan.cells[i]`.

        Training passes all slots at once. Decoding passes one step's slots and a cache of the earlier ones.
        """
        x = self.embed(tokens, cond, slots)
        backbone = partial(self.backbone, prompt=cond.prompt[:, :1])
        x = self.fusion(backbone, x, cond.control, cond.plan, slots, cache)  # runs the backbone, with control
        return self.unembed(x, cond)

    def loss(self, tokens: Tensor, cond: Conditioning) -> Tensor:
        """Eq. 3: the cross-entropy of the true tokens (b, h, w), in nats a token."""
        tokens = tokens.flatten(1)
        logits, targets = self(tokens, cond).flatten(0, 1), tokens[:, cond.plan.cells].flatten()
        parts = len(tokens) if tokens.is_cpu else 1  # one picture's logits stay in a CPU's cache
        losses = [F.cross_entropy(*part) for part in zip(logits.chunk(parts), targets.chunk(parts))]
        return torch.stack(losses).mean()

"""The generator: tokens so far + prompt + control -> logits. One forward pass serves training and decoding.

Axes: b pictures, (h, w) the token grid, n = h * w cells or slots, d the model's width, v codes.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .backbones import BACKBONES
from .backbones.transformer import KVCache
from .conditional_decoding import ConditionalDecoding
from .encoder import ENCODERS
from .errors import InputError, look_up
from .orders import ORDERS, Plan
from .prefilling import Prefilling
from .vq import pad_to_grid

FUSIONS: dict[str, type[ConditionalDecoding | Prefilling]] = {
    "conditional_decoding": ConditionalDecoding,
    "prefilling": Prefilling,
}
ALL_SLOTS = slice(None)


@dataclass(frozen=True)
class GeneratorConfig:
    width: int = 192
    depth: int = 6
    heads: int = 4
    order: str = "wavefront"
    fusion: str = "conditional_decoding"
    encoder: str = "cnn"
    backbone: str = "transformer"
    prompt_everywhere: bool = True  # the paper gives the class to the first slot only

    def __post_init__(self) -> None:
        if min(self.width, self.depth, self.heads) < 1 or self.width % (4 * self.heads):
            raise InputError("width, depth and heads must be positive, and width a multiple of 4 * heads.")


@dataclass(frozen=True)
class Conditioning:
    """All that is known before the first token. It is computed once, and the model keeps none of it."""

    plan: Plan
    codes: Tensor  # (v + 1, d) the features of each code, then zeros for "no token"
    prompt: Tensor  # (b, 2, d) one vector for the input and one for the output
    control: Tensor  # (b, ...) as the fusion prepared it


class Generator(nn.Module):
    codebook: Tensor

    def __init__(
        self,
        config: GeneratorConfig,
        codebook: Tensor,
        stride: int,
        classes: int,
        control_channels: int = 1,
        pretrained_encoder: bool = False,
    ) -> None:
        super().__init__()
        self.config, self.stride = config, stride
        self.no_prompt = classes  # the label after the last class means "no prompt"
        self.order = look_up(ORDERS, config.order, "order")
        (codes, code_dim), width, parents = codebook.shape, config.width, self.order(1, 1).parents.shape[1]

        make_encoder = look_up(ENCODERS, config.encoder, "encoder")
        self.encoder = make_encoder(control_channels, stride, pretrained_encoder)
        self.fusion = look_up(FUSIONS, config.fusion, "fusion")(self.encoder.width, width, config.depth)
        self.backbone = look_up(BACKBONES, config.backbone, "backbone")(width, config.depth, config.heads)
        self.prompts = nn.Parameter(0.1 * torch.randn(classes + 1, 2, width))
        # LlamaGen learns a free row for each code. We compute the rows from the tokenizer's vectors, so
        # that codes which look alike share what they learn: there is too little data to learn each alone.
        self.register_buffer("codebook", codebook.detach().clone())
        lift = nn.Linear(code_dim, width)
        self.code_features = nn.Sequential(lift, nn.GELU(), nn.Linear(width, width), nn.GELU())
        self.embedding = nn.Linear(parents * width, width, bias=False)
        self.head = nn.Linear(width, width, bias=False)
        self.code_bias = nn.Parameter(torch.zeros(codes))
        nn.init.normal_(lift.weight)  # its inputs are unit vectors
        nn.init.zeros_(self.head.weight)

    def condition(
        self, labels: Tensor, control: Tensor | None, grid: tuple[int, int], strength: float | Tensor = 1.0
    ) -> Conditioning:
        """Labels (b,) and control maps (b, channels, height, width). Strength 0 is the same as no control."""
        b, device = len(labels), labels.device
        plan = self.order(*grid, device)
        if control is None:
            tokens, strength = torch.zeros(b, len(plan.cells), self.encoder.width, device=device), 0.0
        else:
            control = pad_to_grid(control, self.stride)
            if tuple(side // self.stride for side in control.shape[-2:]) != tuple(grid):
                raise InputError(
                    f"A control map of shape {tuple(control.shape)} does not fit the grid {grid}."
                )
            tokens = self.encoder(control).expand(b, -1, -1)  # one map may serve the whole batch
        strength = torch.as_tensor(strength, dtype=torch.float32, device=device).expand(b)
        codes = F.pad(self.code_features(self.codebook), (0, 0, 0, 1))
        return Conditioning(plan, codes, self.prompts[labels], self.fusion.prepare(tokens, plan, strength))

    def new_cache(self, plan: Plan) -> list[KVCache]:
        return self.backbone.new_cache(self.fusion.sequence_length(len(plan.cells)))

    def embed(self, tokens: Tensor, given: Conditioning, slots: slice) -> Tensor:
        """The input of each slot: the tokens of its parent cells, and the prompt. (b, n) -> (b, slots, d)."""
        tokens = F.pad(tokens, (0, 1), value=len(self.codebook))  # the cell n, which is "no cell"
        parents = F.embedding(tokens[:, given.plan.parents[slots]], given.codes)
        prompt = given.prompt[:, :1]
        if not self.config.prompt_everywhere:
            prompt = prompt * (given.plan.steps[slots, None] == 0)
        return self.embedding(parents.flatten(2)) + prompt

    def forward(
        self,
        tokens: Tensor,
        given: Conditioning,
        slots: slice = ALL_SLOTS,
        cache: list[KVCache] | None = None,
    ) -> Tensor:
        """Tokens by cell (b, n) -> logits (b, slots, v). Slot i predicts the cell `given.plan.cells[i]`.

        Training passes all slots at once. Decoding passes one step's slots and a cache of the earlier ones.
        """
        x = self.embed(tokens, given, slots)
        x = self.fusion(self.backbone, x, given.control, given.plan, slots, cache)
        if self.config.prompt_everywhere:
            x = x + given.prompt[:, 1:]  # a short way from the class to its colours
        return F.linear(self.head(x), given.codes[:-1], self.code_bias)

    def loss(self, tokens: Tensor, given: Conditioning) -> Tensor:
        """Cross-entropy of true tokens (b, h, w), in nats a token."""
        tokens = tokens.flatten(1)
        return F.cross_entropy(self(tokens, given).flatten(0, 1), tokens[:, given.plan.cells].flatten())

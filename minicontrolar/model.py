"""The generator: tokens so far + prompt + control -> logits. One forward pass serves training and decoding.

Axes: b pictures, (h, w) the token grid, n = h * w cells or slots, d the model's width, v codes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .backbones import BACKBONES, Cache
from .encoder import ENCODERS
from .errors import InputError, check_number, look_up
from .fusions import FUSIONS
from .orders import ORDERS, Plan, canvas_places, on_fixed_grid
from .text_encoder import TextEncoder, WordFinder
from .vq import pad_to_grid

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
    text: str = ""  # "" for class prompts; for text, "words" or the name of a T5 model
    fixed_grid: int = 0  # 0 gives true rows and columns; otherwise the side of the authors' position grid
    canvas: bool = False  # tell each slot where it lies in the picture, so that objects can be made to fit
    find_words: bool = False  # let each control token look up its words in the prompt

    def __post_init__(self) -> None:
        if min(self.width, self.depth, self.heads) < 1 or self.width % (4 * self.heads):
            raise InputError("width, depth and heads must be positive, and width a multiple of 4 * heads.")
        if self.find_words and not self.text:
            raise InputError("find_words needs text prompts. Set text=words too.")
        check_number("fixed_grid", self.fixed_grid, 0, whole=True)


@dataclass(frozen=True)
class Conditioning:
    """All that is known before the first token. It is computed once, and the model keeps none of it."""

    plan: Plan
    codes: Tensor  # (v + 1, d) the features of each code, then zeros for "no token"
    prompt: Tensor  # (b, 2, d) one vector for the input and one for the output
    control: Tensor  # (b, ...) as the fusion prepared it
    canvas: Tensor | None = None  # (n, d)
    found: Tensor | None = None  # (b, n, _) what the words added to the control tokens


class Generator(nn.Module):
    codebook: Tensor

    def __init__(
        self,
        config: GeneratorConfig,
        codebook: Tensor,
        stride: int,
        classes: int,  # for a text model, its number of words
        control_channels: int = 1,
        pretrained_encoder: bool = False,
    ) -> None:
        super().__init__()
        self.config, self.stride = config, stride
        self.no_prompt = 0 if config.text else classes  # no words, or the label after the last class
        self.order = look_up(ORDERS, config.order, "order")
        (codes, code_dim), width, parents = codebook.shape, config.width, self.order(1, 1).parents.shape[1]

        make_encoder = look_up(ENCODERS, config.encoder, "encoder")
        self.encoder = make_encoder(control_channels, stride, pretrained_encoder)
        self.fusion = look_up(FUSIONS, config.fusion, "fusion")(self.encoder.width, width, config.depth)
        self.backbone = look_up(BACKBONES, config.backbone, "backbone")(width, config.depth, config.heads)
        if config.text:
            self.text = TextEncoder(config.text, classes, width)
        else:
            self.prompts = nn.Parameter(0.1 * torch.randn(classes + 1, 2, width))
        if config.find_words:
            self.finder = WordFinder(self.encoder.width, width)
        if config.canvas:
            self.canvas = nn.Sequential(nn.Linear(4, width), nn.GELU(), nn.Linear(width, width))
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
        self,
        labels: Tensor,
        control: Tensor | None,
        grid: tuple[int, int],
        strength: float | Tensor = 1.0,
        shares: Tensor | None = None,
        codes: Tensor | None = None,  # `code_table()`, if the caller has kept it
    ) -> Conditioning:
        """Classes (b,) or words (b, words), and maps as `control_tokens` takes. Strength 0 is no control."""
        b, device = len(labels), labels.device
        plan = self.order(*grid, device)
        if self.config.fixed_grid:
            plan = on_fixed_grid(plan, self.config.fixed_grid)
        if control is None:
            tokens, strength = torch.zeros(1, len(plan.cells), self.encoder.width, device=device), 0.0
        else:
            tokens = self.control_tokens(control, grid, shares)
        if 1 < len(tokens) < b:  # guidance repeats the batch; a single map serves every row as it is
            tokens = tokens.repeat(b // len(tokens), 1, 1)
        words, real = self.text.read(labels) if self.config.text else (None, None)
        found = self.finder(tokens, words, real) if self.config.find_words else None
        strength = torch.as_tensor(strength, dtype=torch.float32, device=device).expand(b)
        return Conditioning(
            plan,
            codes=self.code_table() if codes is None else codes,
            prompt=self.text(words) if self.config.text else self.prompts[labels],
            control=self.fusion.prepare(tokens if found is None else tokens + found, plan, strength),
            canvas=self.canvas(canvas_places(plan)) if self.config.canvas else None,
            found=found,
        )

    def code_table(self) -> Tensor:
        return F.pad(self.code_features(self.codebook), (0, 0, 0, 1))

    def control_tokens(self, control: Tensor, grid: tuple[int, int], shares: Tensor | None = None) -> Tensor:
        """Maps (b, channels, height, width) -> (b, n, _).

        With `shares` (b, maps), each picture has several maps, on axis 1, and gets the blend of their tokens.
        """
        control = pad_to_grid(control, self.stride)
        if tuple(side // self.stride for side in control.shape[-2:]) != tuple(grid):
            raise InputError(f"A control map of shape {tuple(control.shape)} does not fit the grid {grid}.")
        if shares is None:
            return self.encoder(control)
        tokens = control.new_zeros(*shares.shape, grid[0] * grid[1], self.encoder.width)
        if (used := shares > 0).any():  # a map with no share need not be encoded
            tokens[used] = self.encoder(control[used]).float()
        return (shares.to(tokens.device)[..., None, None] * tokens).sum(1)

    def capacity(self, given: Conditioning) -> int:
        """How many slots the cache must hold."""
        return self.fusion.sequence_length(len(given.plan.cells))

    def new_cache(self, plan: Plan) -> Cache:
        return self.backbone.new_cache(self.fusion.sequence_length(len(plan.cells)))

    def embed(self, tokens: Tensor, given: Conditioning, slots: slice) -> Tensor:
        """The input of each slot: the tokens of its parent cells, and the prompt. (b, n) -> (b, slots, d)."""
        tokens = F.pad(tokens, (0, 1), value=len(given.codes) - 1)  # the cell n, which is "no cell"
        parents = F.embedding(tokens[:, given.plan.parents[slots]], given.codes)
        prompt = given.prompt[:, :1]
        if not self.config.prompt_everywhere:
            prompt = prompt * (given.plan.cells[slots, None] == 0)
        x = self.embedding(parents.flatten(2)) + prompt
        return x if given.canvas is None else x + given.canvas[slots]

    def features(
        self,
        tokens: Tensor,
        given: Conditioning,
        slots: slice,
        cache: Cache | None,
        stand_in: Callable[..., Tensor] | None = None,
    ) -> Tensor:
        """All of `forward` but the head: (b, n) -> (b, slots, d). `stand_in` acts as backbone."""
        backbone = partial(stand_in or self.backbone, prompt=given.prompt[:, :1])
        x = self.fusion(backbone, self.embed(tokens, given, slots), given.control, given.plan, slots, cache)
        # The prompt again, as a short way from the class to its colours.
        return x + given.prompt[:, 1:] if self.config.prompt_everywhere else x

    def logits(self, features: Tensor, given: Conditioning) -> Tensor:
        return F.linear(self.head(features), *self.output_layer(given))

    def output_layer(self, given: Conditioning) -> tuple[Tensor, Tensor]:
        return given.codes[:-1], self.code_bias

    def forward(
        self, tokens: Tensor, given: Conditioning, slots: slice = ALL_SLOTS, cache: Cache | None = None
    ) -> Tensor:
        """Tokens by cell (b, n) -> logits (b, slots, v). Slot i predicts the cell `given.plan.cells[i]`.

        Training passes all slots at once. Decoding passes one step's slots and a cache of the earlier ones.
        """
        return self.logits(self.features(tokens, given, slots, cache), given)

    def loss(
        self, tokens: Tensor, given: Conditioning, extra: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """Cross-entropy of true tokens (b, h, w) in nats a token, plus any `extra` loss on the features."""
        tokens = tokens.flatten(1)
        features = self.features(tokens, given, ALL_SLOTS, None)
        loss = F.cross_entropy(
            self.logits(features, given).flatten(0, 1), tokens[:, given.plan.cells].flatten()
        )
        return loss + extra(features) if extra else loss

"""LlamaGen and ControlAR at full size: our `Generator`, with its two ends replaced.

A code has a free embedding, and a prompt is a prefix. The forward pass and the sampler are the usual ones.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbones import Cache
from ..backbones.transformer import Transformer
from ..common.layers import pad_to_grid
from ..common.pretrained import t5_encoder
from ..conditional_decoding import ConditionalDecoding, mlp
from ..model import ALL_SLOTS, Conditioning, Generator
from ..orders import on_fixed_grid, raster
from .keys import Weights, count

HEADS = {3200: 32}  # no file stores its number of heads. In all but the largest, a head is 64 wide.


@dataclass(frozen=True)
class Unstored:
    """What the file does not say."""

    text: str  # the T5 model, or "" for classes
    fixed_grid: int
    nearest: bool  # how the control is shrunk to DINOv2's patches
    order: str = "raster"


class ReleasedGenerator(Generator):
    config: Any
    embedding: Any

    def __init__(self, weights: Weights, config: Unstored, stride: int) -> None:
        nn.Module.__init__(self)  # each size comes from the file
        self.config, self.stride, depth = config, stride, count(weights, "backbone.blocks.")
        codes, width = weights["embedding.weight"].shape
        hidden = len(weights["backbone.blocks.0.up.weight"])
        self.embedding, self.last = nn.Embedding(codes, width), nn.Linear(width, codes, bias=False)
        self.backbone = Transformer(width, depth, HEADS.get(width, width // 64), hidden)
        if config.text:
            self.no_prompt, self.no_caption = 0, nn.Parameter(torch.empty(weights["no_caption"].shape))
            self.caption = mlp(self.no_caption.shape[1], width, gelu="tanh")
        else:
            self.no_prompt = len(weights["classes.weight"]) - 1
            self.classes = nn.Embedding(self.no_prompt + 1, width)
        self.fusion = ConditionalDecoding(width, width, depth, count(weights, "fusion.projections."), "tanh")
        if self.fusion.layers:
            self.vit = new_vit(weights)
            self.adapter = nn.Sequential(mlp(self.vit.embed_dim, width, "tanh"), mlp(width, width, "tanh"))

    def text_features(self, numbers: Tensor) -> Tensor:
        """T5's numbers for one prompt (b, n), all real -> (b, n, _)."""
        t5 = t5_encoder(self.config.text, numbers.device, self.backbone.blocks[0].qkv.weight.dtype)
        return t5(numbers).last_hidden_state.float()

    def embed_prompt(self, labels: Tensor) -> Tensor:
        """Each row of `labels` is the same prompt or none. Padding changes nothing, so it is left out."""
        if not self.config.text:
            return self.classes(labels)[:, None]
        # As in the authors' code, "no caption" is as long as the real one.
        prompted, n = labels.any(1), max(1, int(labels.count_nonzero(1).max()))
        features = self.no_caption[-n:].repeat(len(labels), 1, 1)
        if prompted.any():
            features[prompted] = self.text_features(labels[prompted][:1, :n])
        return self.caption(features)

    def encode_control(self, maps: Tensor) -> Tensor:
        """Maps (b, 3, height, width) in [0, 1] -> control tokens (b, n, d)."""
        x, vit = 2 * pad_to_grid(maps, self.stride) - 1, self.vit
        grid, patch = [side // self.stride for side in x.shape[2:]], vit.patch_embed.patch_size[0]
        options: dict[str, Any] = {} if self.config.nearest else {"mode": "bicubic", "align_corners": True}
        x = vit.patch_embed.proj(F.interpolate(x, [side * patch for side in grid], **options))
        # timm would smooth the position table as it resized it, and the authors' library does not.
        places = vit.pos_embed[:, 1:].mT.unflatten(2, vit.patch_embed.grid_size)
        x = (x + F.interpolate(places, grid, mode="bicubic")).flatten(2).mT
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(len(x), -1, -1)
        return self.adapter(vit.norm(vit.blocks(torch.cat([first, x], dim=1)))[:, 1:])

    def condition(
        self, labels: Tensor, control: Tensor | None, grid: tuple[int, int], strength: float | Tensor = 1.0
    ) -> Conditioning:
        plan = on_fixed_grid(raster(*grid, labels.device), self.config.fixed_grid)
        prefix = self.embed_prompt(labels)
        additions = prefix.new_zeros(len(labels), 0, len(plan.cells), 0)
        if control is not None:
            additions = self.fusion.prepare(
                control, plan, torch.as_tensor(strength).to(prefix).expand(len(labels))
            )
        return Conditioning(plan, prefix.new_empty(0), prefix, additions)

    def new_cache(self, cond: Conditioning) -> Cache:
        """The prefix's last vector is the input of slot 0. The rest go before it, so they start the cache."""
        n = cond.prompt.shape[1] - 1
        cache = self.backbone.new_cache(n + len(cond.plan.cells))
        if n:
            self.backbone(cond.prompt[:, :-1], cond.plan.positions[:1].expand(n, 2), torch.arange(n), cache)
        return cache

    def embed(self, tokens: Tensor, cond: Conditioning, slots: slice) -> Tensor:
        cells = cond.plan.cells[slots]
        return torch.where(cells[:, None] == 0, cond.prompt[:, -1:], self.embedding(tokens[:, cells - 1]))

    def unembed(self, x: Tensor, cond: Conditioning) -> Tensor:
        return self.last(x)

    def forward(
        self, tokens: Tensor, cond: Conditioning, slots: slice = ALL_SLOTS, cache: Cache | None = None
    ) -> Tensor:
        return super().forward(tokens, cond, slots, cache or self.new_cache(cond))


def new_vit(weights: Weights) -> Any:
    from timm.models.vision_transformer import VisionTransformer  # slow to import

    width, _, patch, _ = weights["vit.patch_embed.proj.weight"].shape
    side, dino = round((weights["vit.pos_embed"].shape[1] - 1) ** 0.5), "vit.blocks.0.ls1.gamma" in weights
    return VisionTransformer(
        side * patch, patch, num_classes=0, embed_dim=width, depth=count(weights, "vit.blocks."),
        num_heads=width // 64, init_values=1.0 if dino else None, weight_init="skip",
        norm_layer=lambda n, **rest: nn.LayerNorm(n, eps=1e-6 if dino else 1e-12),
    )  # fmt: skip

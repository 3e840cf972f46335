"""LlamaGen's tokenizer. The modules have the authors' names, and take their sizes from the file's tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.layers import pad_to_grid
from ..vq import Quantizer
from .keys import Weights, count

RULES = [(r"^quantize\.embedding\.weight", "quantizer.vectors")]
IGNORED = r"quantize\.codebook_used"


def conv(weights: Weights, name: str, stride: int = 1) -> nn.Conv2d:
    outputs, inputs, kernel, _ = weights[f"{name}.weight"].shape
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2 if stride == 1 else 0)


def norm(weights: Weights, name: str) -> nn.GroupNorm:
    return nn.GroupNorm(32, len(weights[f"{name}.weight"]), eps=1e-6)


class Res(nn.Module):
    def __init__(self, weights: Weights, at: str) -> None:
        super().__init__()
        self.norm1, self.norm2 = norm(weights, f"{at}.norm1"), norm(weights, f"{at}.norm2")
        self.conv1, self.conv2 = conv(weights, f"{at}.conv1"), conv(weights, f"{at}.conv2")
        same = self.conv1.in_channels == self.conv1.out_channels
        self.nin_shortcut = nn.Identity() if same else conv(weights, f"{at}.nin_shortcut")

    def forward(self, x: Tensor) -> Tensor:
        return self.nin_shortcut(x) + self.conv2(F.silu(self.norm2(self.conv1(F.silu(self.norm1(x))))))


class Attn(nn.Module):
    def __init__(self, weights: Weights, at: str) -> None:
        super().__init__()
        self.norm = norm(weights, f"{at}.norm")
        self.q, self.k, self.v, self.proj_out = (
            conv(weights, f"{at}.{n}") for n in ("q", "k", "v", "proj_out")
        )

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        q, k, v = (layer(normed).flatten(2).mT[:, None] for layer in (self.q, self.k, self.v))
        return x + self.proj_out(F.scaled_dot_product_attention(q, k, v)[:, 0].mT.reshape(x.shape))


class Level(nn.Module):
    def __init__(self, weights: Weights, at: str) -> None:
        super().__init__()
        self.res = nn.ModuleList(Res(weights, f"{at}.res.{i}") for i in range(count(weights, f"{at}.res.")))
        self.attn = nn.ModuleList(
            Attn(weights, f"{at}.attn.{i}") for i in range(count(weights, f"{at}.attn."))
        )
        self.downsample, self.upsample = (
            nn.ModuleDict(
                {"conv": conv(weights, f"{at}.{way}.conv", stride)} if count(weights, f"{at}.{way}.") else {}
            )
            for way, stride in (("downsample", 2), ("upsample", 1))
        )

    def forward(self, x: Tensor) -> Tensor:
        for i, res in enumerate(self.res):
            x = self.attn[i](res(x)) if self.attn else res(x)
        if self.downsample:
            return self.downsample["conv"](F.pad(x, (0, 1, 0, 1)))
        return self.upsample["conv"](F.interpolate(x, scale_factor=2)) if self.upsample else x


class Half(nn.Module):
    """The encoder or the decoder. In both, `mid` works on the token grid."""

    def __init__(self, weights: Weights, at: str) -> None:
        super().__init__()
        self.encodes, levels = at == "encoder", range(count(weights, f"{at}.conv_blocks."))
        self.conv_in, self.conv_out = conv(weights, f"{at}.conv_in"), conv(weights, f"{at}.conv_out")
        self.conv_blocks = nn.Sequential(*(Level(weights, f"{at}.conv_blocks.{i}") for i in levels))
        self.mid = nn.Sequential(*(kind(weights, f"{at}.mid.{i}") for i, kind in enumerate((Res, Attn, Res))))
        self.norm_out = norm(weights, f"{at}.norm_out")

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv_in(x)
        x = self.mid(self.conv_blocks(x)) if self.encodes else self.conv_blocks(self.mid(x))
        return self.conv_out(F.silu(self.norm_out(x)))


class VQ16(nn.Module):
    """`encode` and `decode` as in `vq.Tokenizer`. With one level less, this is also VQ-8."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.encoder, self.decoder = Half(weights, "encoder"), Half(weights, "decoder")
        self.quant_conv, self.post_quant_conv = conv(weights, "quant_conv"), conv(weights, "post_quant_conv")
        self.quantizer = Quantizer(*weights["quantizer.vectors"].shape)
        del self.quantizer.usage  # only training needs it
        self.stride = 2 ** (len(self.encoder.conv_blocks) - 1)

    def encode(self, pixels: Tensor) -> Tensor:
        vectors = self.quant_conv(self.encoder(pad_to_grid(pixels, self.stride, "replicate")))
        return self.quantizer.nearest(vectors.movedim(1, -1))

    def decode(self, tokens: Tensor) -> Tensor:
        codes = self.quantizer.codebook[tokens].movedim(-1, 1)
        return torch.cat(
            [self.decoder(self.post_quant_conv(one)) for one in codes.split(1)]
        )  # bounded memory

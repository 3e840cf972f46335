"""Pictures <-> tokens: a vector-quantised autoencoder with an L2-normalised codebook, as in LlamaGen.

Axes: b pictures, (h, w) the token grid, c channels. One token stands for `stride` x `stride` pixels.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .common.layers import ResidualBlock, pad_to_grid


@dataclass(frozen=True)
class TokenizerConfig:
    stride: int = 4  # an even number
    codes: int = 1024
    code_dim: int = 8
    encoder_width: int = 64
    encoder_blocks: int = 2
    encoder_kernel: int = 3  # with 1, a token knows nothing of the patches around it
    decoder_width: int = 96
    decoder_blocks: int = 4


class Quantizer(nn.Module):
    """Replaces each vector by the code that points most nearly the same way."""

    usage: Tensor

    def __init__(self, codes: int, code_dim: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(F.normalize(torch.randn(codes, code_dim), dim=-1))
        self.register_buffer("usage", torch.zeros(codes))  # running use of each code; 1 is a fair share

    @property
    def codebook(self) -> Tensor:
        return F.normalize(self.vectors, dim=-1)

    @torch.no_grad()
    def nearest(self, z: Tensor) -> Tensor:
        # Between unit vectors, the smallest distance is the largest dot product. Close calls need fp32.
        with torch.autocast(z.device.type, enabled=False):
            codebook = self.codebook
            chunks = z.float().flatten(0, -2).split(128 if z.is_cpu else 8192)  # to stay in the cache
            return torch.cat([(chunk @ codebook.T).argmax(-1) for chunk in chunks]).view(z.shape[:-1])

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors (..., code_dim) -> their codes, and a loss that pulls vectors and codes together."""
        z = F.normalize(z.float(), dim=-1)
        tokens = self.nearest(z)
        if self.training:
            self.restart_dead_codes(z.flatten(0, -2), tokens.flatten())
        code = F.embedding(tokens, self.codebook)
        loss = F.mse_loss(code, z.detach()) + 0.25 * F.mse_loss(z, code.detach())
        return z + (code - z).detach(), loss  # straight-through: the code's value, the vector's gradient

    @torch.no_grad()
    def restart_dead_codes(self, z: Tensor, tokens: Tensor) -> None:
        """A code that is never chosen gets no gradient, so move it onto a vector from this batch."""
        codes = len(self.usage)
        self.usage.lerp_(torch.bincount(tokens, minlength=codes) * (codes / len(tokens)), 0.05)
        dead = (self.usage < 0.01).nonzero()[: len(z), 0]
        if len(dead):
            self.vectors[dead] = z[:: len(z) // len(dead)][: len(dead)]
            self.usage[dead] = 1.0


def make_decoder(inputs: int, width: int, blocks: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, width, 3, padding=1),
        *[ResidualBlock(width) for _ in range(blocks)],
        nn.Conv2d(width, 32 * 4, 1),
        nn.PixelShuffle(2),  # one convolution on a finer grid hides the seams between cells
        nn.SiLU(),
        nn.Conv2d(32, 3 * (stride // 2) ** 2, 3, padding=1),
        nn.PixelShuffle(stride // 2),
    )


class Tokenizer(nn.Module):
    """Only convolutions, so any size works. They run on the small token grid, where they are cheap."""

    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config = config
        stride, narrow = config.stride, config.encoder_width
        self.encoder = nn.Sequential(
            nn.PixelUnshuffle(stride),  # each patch of pixels becomes the channels of one cell
            nn.Conv2d(3 * stride**2, narrow, config.encoder_kernel, padding="same"),
            *[ResidualBlock(narrow, config.encoder_kernel) for _ in range(config.encoder_blocks)],
            nn.Conv2d(narrow, config.code_dim, 1),
        )
        self.quantizer = Quantizer(config.codes, config.code_dim)
        self.decoder = make_decoder(config.code_dim, config.decoder_width, config.decoder_blocks, stride)

    def encode_vectors(self, pixels: Tensor) -> Tensor:
        """(b, 3, height, width) in [-1, 1] -> (b, h, w, code_dim), before quantising."""
        pixels = pad_to_grid(pixels, self.config.stride, "replicate")
        return rearrange(self.encoder(pixels), "b c h w -> b h w c")

    def decode_vectors(self, vectors: Tensor) -> Tensor:
        return self.decoder(rearrange(vectors, "b h w c -> b c h w"))

    def encode(self, pixels: Tensor) -> Tensor:
        """Pixels -> tokens (b, h, w)."""
        return self.quantizer.nearest(self.encode_vectors(pixels))

    def decode(self, tokens: Tensor) -> Tensor:
        """Tokens (b, h, w) -> pixels (b, 3, h * stride, w * stride), roughly in [-1, 1]."""
        return self.decode_vectors(self.quantizer.codebook[tokens])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The round trip with gradients: the reconstruction, and the quantiser's loss."""
        codes, loss = self.quantizer(self.encode_vectors(pixels))
        return self.decode_vectors(codes)[..., : pixels.shape[-2], : pixels.shape[-1]], loss

"""MS-VQGAN: a picture <-> a pyramid of code grids, each twice as fine as the one before.

The encoder climbs from fine to coarse. Quantising goes back down, and each scale sees the coarser codes, so
it needs to describe only what they leave out. Axes: b pictures, (h, w) a scale's grid, c channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.layers import ResidualBlock, pad_to_grid
from ..common.settings import Settings, setting
from ..vq import Quantizer, make_decoder

LIFTED = 16  # channels for each scale's codes, once they are on a finer grid


@dataclass(frozen=True)
class PyramidConfig(Settings):
    scales: int = setting(2, 1, 6)
    fine_stride: int = 4  # an even number
    codes: int = 1024  # in each scale's book
    code_dim: int = 6
    encoder_width: int = 48
    decoder_width: int = 64
    decoder_blocks: int = 3
    coarse_loss: bool = True  # a quarter of each batch is rebuilt without its finer scales

    @property
    def stride(self) -> int:
        """Of the coarsest scale, in pixels."""
        return self.fine_stride * 2 ** (self.scales - 1)


def join_scales(grids: Sequence[Tensor]) -> Tensor:
    """Stack the channels of several scales on the finest of their grids."""
    return torch.cat([F.interpolate(grid, grids[-1].shape[-2:]) for grid in grids], dim=1)


class PyramidTokenizer(nn.Module):
    def __init__(self, config: PyramidConfig) -> None:
        super().__init__()
        self.config, stages = config, range(config.scales)
        stride, width, dim = config.fine_stride, config.encoder_width, config.code_dim
        patches = nn.Sequential(nn.PixelUnshuffle(stride), nn.Conv2d(3 * stride**2, width, 1))
        self.bottom_up = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 2, stride=2) if s else patches, ResidualBlock(width))
            for s in stages
        )
        self.top_down = nn.ModuleList(nn.ConvTranspose2d(s * dim, width, 4, 2, 1) for s in stages[1:])
        self.fusions = nn.ModuleList(
            nn.Sequential(ResidualBlock(width, kernel=1), nn.Conv2d(width, dim, 1)) for _ in stages
        )
        self.quantizers = nn.ModuleList(Quantizer(config.codes, dim) for _ in stages)
        self.lifts = nn.ModuleList(nn.ConvTranspose2d(dim, LIFTED, 2**s, 2**s) for s in reversed(stages))
        self.decoder = make_decoder(
            config.scales * LIFTED, config.decoder_width, config.decoder_blocks, stride
        )

    def pyramid(self, pixels: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """(b, 3, height, width) -> each scale's unit vectors (b, c, h, w), their codes, and the VQ loss."""
        x = pad_to_grid(pixels, self.config.stride, "replicate")
        features = [x := stage(x) for stage in self.bottom_up][::-1]
        vectors, codes, loss = list[Tensor](), list[Tensor](), pixels.new_zeros(())
        for s, x in enumerate(features):
            if s:  # top-down fusion
                x = x + self.top_down[s - 1](join_scales(codes))
            vectors.append(F.normalize(self.fusions[s](x).float(), dim=1))
            code, pull = self.quantizers[s](vectors[-1].movedim(1, -1))
            codes.append(code.movedim(-1, 1))
            loss = loss + pull
        return vectors, codes, loss

    def decode_vectors(self, codes: Sequence[Tensor]) -> Tensor:
        """The first few scales' codes -> pixels. Scales that are left out count as zeros."""
        full = [
            *codes,
            *(F.interpolate(0 * codes[0], scale_factor=2**s) for s in range(len(codes), len(self.lifts))),
        ]
        return self.decoder(torch.cat([lift(code) for lift, code in zip(self.lifts, full)], dim=1))

    def tokens(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        """For each scale, (b, c, h, w) -> the numbers (b, h, w) of the nearest codes."""
        return [book.nearest(z.movedim(1, -1)) for book, z in zip(self.books, vectors)]

    def encode(self, pixels: Tensor) -> list[Tensor]:
        return self.tokens(self.pyramid(pixels)[0])

    def decode(self, tokens: Sequence[Tensor]) -> Tensor:
        return self.decode_vectors(
            [book.codebook[grid].movedim(-1, 1) for book, grid in zip(self.books, tokens)]
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The round trip with gradients: the reconstruction, and the quantisers' loss."""
        _, codes, loss = self.pyramid(pixels)
        if self.training and self.config.coarse_loss and len(codes) > 1:
            # Nothing else obliges the coarse scale to be a picture of its own.
            row = torch.arange(len(pixels), device=pixels.device)[:, None, None, None]
            kept = torch.where(row % 4 == 3, 1 + row // 4 % (len(codes) - 1), len(codes))
            codes = [code * (s < kept) for s, code in enumerate(codes)]
        return self.decode_vectors(codes)[..., : pixels.shape[-2], : pixels.shape[-1]], loss

    @property
    def books(self) -> list[Quantizer]:
        return [book for book in self.quantizers if isinstance(book, Quantizer)]

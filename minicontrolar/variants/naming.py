"""An extra loss, not in the paper: from the U-Net's last features, name the object in each coarse cell.

A cube and a cylinder differ in few pixels, so the squared error alone learns shapes and counts slowly.
"""

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.layouts import Layout, plain_name
from ..frido.conditions import Vocabulary


def name_map(layout: Layout, vocabulary: Vocabulary, grid: tuple[int, ...]) -> np.ndarray:
    """For each cell, 1 + the number of the object whose box holds its centre, or 0."""
    y, x = (np.indices(grid) + 0.5) / np.reshape(grid, (2, 1, 1))
    names = np.zeros(grid, np.int64)
    for name, (x0, y0, x1, y1) in layout:
        names[(x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)] = 1 + vocabulary.objects.index(plain_name(name))
    return names


class Naming(nn.Module):
    def __init__(self, width: int, objects: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.GroupNorm(8, width), nn.Conv2d(width, 1 + objects, 1))

    def forward(self, features: Tensor, names: Tensor) -> Tensor:
        return F.cross_entropy(self.head(features).float(), names)

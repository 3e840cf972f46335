"""Decoding orders: which cell of the token grid each slot of the sequence predicts, from what, and when.

Cells are numbered row by row, from 0 to n - 1. The number n stands for "no cell".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Plan:
    """One entry for each slot. A slot attends to every slot of the same or an earlier step."""

    grid: tuple[int, int]  # rows, columns
    cells: Tensor  # (n,) the cell that the slot predicts
    parents: Tensor  # (n, parents) the cells whose tokens are its input
    positions: Tensor  # (n, 2) its row and column for the rotary embedding; -1 for none
    steps: Tensor  # (n,) the forward pass that decodes it; on the CPU, so that reading it stalls no GPU

    def passes(self) -> list[slice]:
        """The slots of each step."""
        ends = self.steps.bincount().cumsum(0).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends)]


def coordinates(cells: Tensor, columns: int) -> Tensor:
    return torch.stack([cells // columns, cells % columns], dim=-1)


def raster(rows: int, columns: int, device: torch.device | None = None) -> Plan:
    """The paper's order: slot k reads token k - 1, at that token's position, and predicts token k."""
    n = rows * columns
    cells = torch.arange(n, device=device)
    parents = torch.where(cells > 0, cells - 1, n)
    positions = coordinates(parents, columns)
    positions[0] = -1  # the first slot holds the prompt, which has no place on the grid
    return Plan((rows, columns), cells, parents[:, None], positions, steps=torch.arange(n))


def wavefront(rows: int, columns: int, device: torch.device | None = None) -> Plan:
    """One anti-diagonal at a time: cell (r, c) is predicted at step r + c from its left and upper tokens."""
    n = rows * columns
    steps, cells = coordinates(torch.arange(n), columns).sum(-1).sort(stable=True)
    cells = cells.to(device)
    left = torch.where(cells % columns > 0, cells - 1, n)
    above = torch.where(cells >= columns, cells - columns, n)
    parents = torch.stack([left, above], dim=-1)
    return Plan((rows, columns), cells, parents, coordinates(cells, columns), steps)


def on_fixed_grid(plan: Plan, side: int) -> Plan:
    """The authors' positions: cell k is said to lie at (k // side, k % side), whatever the true width."""
    rows, columns = plan.positions.T
    claimed = coordinates(rows * plan.grid[1] + columns, side)
    return replace(plan, positions=torch.where(plan.positions < 0, -1, claimed))


ORDERS: dict[str, Callable[..., Plan]] = {"raster": raster, "wavefront": wavefront}

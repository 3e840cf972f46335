"""Muon for hidden matrices and AdamW for the rest: at this scale it learns much faster than AdamW alone."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .devices import has_bf16


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1 with five Newton-Schulz steps (Jordan et al., 2024)."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / (x.norm() + 1e-7)).to(torch.bfloat16 if has_bf16(x.device) else torch.float32)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised. `torch.optim.Muon` refuses convolutions, and always computes in bf16."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (w for w in group["params"] if w.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                update = orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
                scale = 0.2 * max(update.shape) ** 0.5  # as large as AdamW's update, so one rate suits both
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * scale)


def make_optimizers(
    model: nn.Module, hidden: Iterable[nn.Module], lr: float, pretrained: Iterable[nn.Module] = ()
) -> list[torch.optim.Optimizer]:
    """Muon for the matrices in `hidden`, and AdamW for the rest: gently for `pretrained`, lest it forget."""
    matrices = [weight for module in hidden for weight in module.parameters() if weight.ndim >= 2]
    gentle = [weight for module in pretrained for weight in module.parameters()]
    taken = set(matrices + gentle)
    others = [weight for weight in model.parameters() if weight not in taken]
    adamw = partial(torch.optim.AdamW, betas=(0.9, 0.95), weight_decay=0.0)
    return [Muon(matrices, lr, 0.05), adamw(others, lr), *([adamw(gentle, lr / 40)] if gentle else [])]

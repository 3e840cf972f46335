"""Muon for hidden matrices and AdamW for the rest: at this scale it learns much faster than AdamW alone."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..common.devices import has_bf16


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values towards 1 with five Newton-Schulz steps (Jordan et al., 2024)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(torch.bfloat16 if has_bf16(x.device) else x.dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised. `torch.optim.Muon` refuses convolutions, and always computes in bf16."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            used = [weight for weight in group["params"] if weight.grad is not None]
            for shape in {weight.shape for weight in used}:  # the layers repeat, and one batch is quicker
                self.update(
                    [weight for weight in used if weight.shape == shape], group["lr"], group["weight_decay"]
                )

    def update(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta, gradients = [self.state[w]["momentum"] for w in weights], [w.grad for w in weights]
        torch._foreach_lerp_(momenta, gradients, 0.05)
        updates = orthogonalise(torch.stack(gradients).lerp_(torch.stack(momenta), 0.95).flatten(2))
        scale = 0.2 * max(updates.shape[1:]) ** 0.5  # as large as AdamW's update, so one rate suits both
        updates = updates.to(weights[0].dtype).reshape(-1, *weights[0].shape).contiguous()
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_add_(weights, updates.unbind(), alpha=-lr * scale)


def make_optimizers(
    model: nn.Module, hidden: Iterable[nn.Module], lr: float, pretrained: Iterable[nn.Module] = ()
) -> list[torch.optim.Optimizer]:
    """Muon for the matrices in `hidden`, and AdamW for the rest: gently for `pretrained`, lest it forget."""
    matrices = [weight for module in hidden for weight in module.parameters() if weight.ndim >= 2]
    gentle = [weight for module in pretrained for weight in module.parameters()]
    taken = set(matrices + gentle)
    others = [weight for weight in model.parameters() if weight not in taken]
    adamw = partial(torch.optim.AdamW, betas=(0.9, 0.95), weight_decay=0.0, fused=True)
    return [Muon(matrices, lr, 0.05), adamw(others, lr), *([adamw(gentle, lr / 40)] if gentle else [])]

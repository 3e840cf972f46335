"""What all checks share."""

from collections.abc import Callable
from typing import Any

import torch

Answer = Callable[..., Any]
CHECKS: dict[str, Answer] = {}


class Wrong(Exception):
    pass


def exercise(name: str) -> Callable[[Answer], Answer]:
    return lambda function: CHECKS.setdefault(name, function)


def expect(got: Any, wanted: Any, hint: str) -> None:
    got, wanted = (torch.as_tensor(value).detach().cpu().double() for value in (got, wanted))
    if got.shape != wanted.shape and not got.numel() == wanted.numel() == 1:
        raise Wrong(f"The result has shape {tuple(got.shape)}, and should have {tuple(wanted.shape)}. {hint}")
    if not torch.allclose(got, wanted, atol=1e-4):
        raise Wrong(hint)


def fixed(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))

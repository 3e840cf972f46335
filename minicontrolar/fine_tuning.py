"""Which weights of a pretrained generator may change while it learns a control (ControlAR's Table 6)."""

from collections.abc import Callable
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from .model import Generator

CONTROL_PARTS = ("encoder", "fusion")  # new, so they always learn


class LoRA(nn.Module):
    """Turns a frozen weight W into W + BA, where A and B are thin (Hu et al., 2021)."""

    def __init__(self, weight: Tensor, rank: int = 4) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.a = nn.Parameter(torch.randn(rank, inputs).to(weight) / inputs**0.5)
        self.b = nn.Parameter(weight.new_zeros(outputs, rank))  # so training starts from the pretrained model

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.b @ self.a


def freeze(model: Generator) -> None:
    for name, weight in model.named_parameters():
        weight.requires_grad_(name.startswith(CONTROL_PARTS))


def add_lora(model: Generator) -> None:
    freeze(model)
    for layer in list(model.backbone.modules()):
        if isinstance(layer, nn.Linear):
            register_parametrization(layer, "weight", LoRA(layer.weight))


TUNINGS: dict[str, Callable[[Generator], object]] = {
    "frozen": freeze,
    "lora": add_lora,
    "full": Generator.requires_grad_,
}


def inherit(model: Generator, pretrained: Generator) -> None:
    """Copy all that does not belong to the control."""
    weights = {name: x for name, x in pretrained.state_dict().items() if not name.startswith(CONTROL_PARTS)}
    model.load_state_dict(model.state_dict() | weights)


def merge(tuned: Generator, plain: Generator) -> Generator:
    """Fill `plain` with the weights that `tuned` computes with, so that LoRA needs no file format."""
    plain.load_state_dict({name: attrgetter(name)(tuned) for name in plain.state_dict()})
    return plain

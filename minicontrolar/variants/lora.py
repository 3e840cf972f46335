"""Low-rank adaptation, the middle arm of ControlAR's Table 6."""

import re
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization


class LoRA(nn.Module):
    """Turns a frozen weight W into W + BA, where A and B are thin (Hu et al., 2021)."""

    def __init__(self, weight: Tensor, rank: int = 4) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.a = nn.Parameter(torch.randn(rank, inputs).to(weight) / inputs**0.5)
        self.b = nn.Parameter(weight.new_zeros(outputs, rank))  # so training starts from the pretrained model

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.b @ self.a


def add_lora(network: nn.Module) -> None:
    for layer in list(network.modules()):
        if isinstance(layer, nn.Linear):
            register_parametrization(layer, "weight", LoRA(layer.weight))


def plain_weights(network: nn.Module) -> dict[str, Tensor]:
    """The weights that it computes with, under their usual names. So LoRA needs no file format."""
    names = [re.sub(r"parametrizations\.weight\..*", "weight", name) for name in network.state_dict()]
    return {name: attrgetter(name)(network).detach() for name in names}

"""Which weights may change while a generator learns a control or new classes (ControlAR's Table 6)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized, register_parametrization, remove_parametrizations

from .model import Generator
from .pipeline import Pipeline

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


def prompt_rows(pipe: Pipeline) -> tuple[str, list[str | None]]:
    """The table of what its prompts mean, and the name of each row. None is "no prompt"."""
    if pipe.generator.config.text:
        return "text.words.weight", [None, *pipe.card.words]
    return "prompts", [*pipe.card.classes, None]


@contextmanager
def fine_tuned(pipe: Pipeline, start: Pipeline, tuning: str) -> Iterator[None]:
    """Give a new generator all that fits of `start`, and let it learn as `tuning` says while inside."""
    model, old = pipe.generator, start.generator.state_dict()
    (table, names), (old_table, old_names) = prompt_rows(pipe), prompt_rows(start)
    own = model.state_dict()
    fitting = {
        name: x for name, x in old.items() if name != table and name in own and own[name].shape == x.shape
    }
    model.load_state_dict(own | fitting)
    if table == old_table and table in old and old[table].shape[1:] == own[table].shape[1:]:
        for row, name in zip(own[table], names):  # a new class or word starts as "no prompt"
            row.copy_(old[table][old_names.index(name if name in old_names else None)])
    TUNINGS[tuning](model)
    for name, weight in model.named_parameters():  # what was not inherited has to learn
        weight.requires_grad |= name in own and name not in fitting
    yield
    for layer in list(model.modules()):  # fold LoRA into the weights, so that it needs no file format
        if is_parametrized(layer):
            remove_parametrizations(layer, "weight")

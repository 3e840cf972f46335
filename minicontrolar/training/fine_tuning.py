"""Starting from a trained generator, and which of its weights may then change (ControlAR's Table 6)."""

import torch
from torch import Tensor

from ..common.errors import look_up
from ..common.prompts import stem
from ..pipeline import ControlARPipeline
from ..variants.lora import add_lora, plain_weights

CONTROL_PARTS = ("encoder", "colour_path", "fusion")  # these always learn
TUNINGS = dict.fromkeys(["frozen", "lora", "full"])


def prompt_rows(pipe: ControlARPipeline) -> tuple[str, list[str | None]]:
    """The table of what its prompts mean, and the name of each row. None is "no prompt"."""
    if pipe.prompts.text:
        return "text.words.weight", [None, *pipe.card.words]
    return "prompts", [*pipe.card.classes, None]


def inherit(pipe: ControlARPipeline, start: ControlARPipeline, old: dict[str, Tensor]) -> set[str]:
    """Copy all of `old`, the weights of `start`, that fits. Return the names of those copied whole."""
    own = pipe.generator.state_dict()
    (table, names), (old_table, old_names) = prompt_rows(pipe), prompt_rows(start)
    fitting = {name for name in old.keys() & own.keys() if own[name].shape == old[name].shape}
    fitting -= {table} if names != old_names else set()
    pipe.generator.load_state_dict(own | {name: old[name] for name in fitting})
    if table == old_table and table in old and old[table].shape[1:] == own[table].shape[1:]:
        for row, name in zip(own[table], names):  # a new class or word starts as "no prompt"
            alike = [known for known in old_names if name and known and stem(known) == stem(name)]
            row.copy_(old[table][old_names.index(name if name in old_names else [*alike, None][0])])
    return fitting


@torch.no_grad()
def fine_tune(pipe: ControlARPipeline, start: ControlARPipeline, tuning: str = "full") -> None:
    """Fill an untrained `pipe` from `start`, and let it learn as `tuning` says."""
    look_up(TUNINGS, tuning, "tuning")
    old = plain_weights(start.generator)
    if start.card.training.get("generator", {}).get("drop_control") == 1:  # its control parts never learned
        old = {name: weight for name, weight in old.items() if not name.startswith(CONTROL_PARTS)}
    inherited = inherit(pipe, start, old)
    for name, weight in pipe.generator.named_parameters():
        weight.requires_grad_(tuning == "full" or name.startswith(CONTROL_PARTS) or name not in inherited)
    if tuning == "lora":
        add_lora(pipe.generator.backbone)

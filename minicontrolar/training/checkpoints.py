"""Saving and restoring a training run in progress, as one file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from ..common.errors import InputError
from ..common.tensor_files import FORMAT_VERSION, check_version, migrate, read_tensors, write_tensors


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def save_training(
    path: Path, networks: nn.Module, optimizers: Sequence[Optimizer], state: dict[str, Any]
) -> None:
    tensors = {f"weights/{name}": tensor for name, tensor in networks.state_dict().items()}
    for name, weight in networks.named_parameters():
        for optimizer in optimizers:
            tensors |= {f"optimizer/{name}/{key}": x for key, x in optimizer.state.get(weight, {}).items()}
    write_tensors(path, tensors, {"state": json.dumps(state | {"format_version": FORMAT_VERSION})})


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors, metadata = read_tensors(path)
    state = json.loads(metadata.get("state", "{}"))
    check_version(state.get("format_version"), path)
    return migrate(tensors, state["format_version"]), state


def restore_training(
    path: Path, networks: nn.Module, optimizers: Sequence[Optimizer], settings: dict[str, Any]
) -> dict[str, Any]:
    """Load weights and optimiser state in place, and return the loop's state."""
    tensors, state = read_checkpoint(path)
    settings = json.loads(json.dumps(settings))  # tuples become lists, as in the file
    changes = [
        f"{key} was {old}, now {settings.get(key)}"
        for key, old in state["settings"].items()
        if old != settings.get(key)
    ]
    if changes:
        raise InputError(
            f"The run in {str(path.parent)!r} began with other settings: {'; '.join(changes)}. "
            "Repeat its first command to resume it, or train into another folder."
        )
    try:
        networks.load_state_dict(section(tensors, "weights/"))
    except RuntimeError:
        raise InputError(
            f"The run in {str(path.parent)!r} began with other classes or words than the data now gives. "
            "Finish it with the release that began it, or train into another folder."
        ) from None
    names = {weight: name for name, weight in networks.named_parameters()}
    for optimizer in optimizers:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        saved = {i: section(tensors, f"optimizer/{names[weight]}/") for i, weight in enumerate(weights)}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": {i: s for i, s in saved.items() if s}})
    return state

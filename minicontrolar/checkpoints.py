"""Saving and restoring a training run in progress: one safetensors file, so nothing is ever unpickled."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from .errors import InputError
from .files import write_atomically

FORMAT_VERSION = 3  # of checkpoints and of model folders. Earlier ones only lack settings that have defaults.


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise InputError(f"{str(path)!r} is missing, cut off or damaged ({error}). Restore it.") from None


def check_version(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{str(path)!r} has format version {version!r}, and this release reads up to {FORMAT_VERSION}. "
            "If minicontrolar saved it, upgrade minicontrolar."
        )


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


def restore_training(
    path: Path, networks: nn.Module, optimizers: Sequence[Optimizer], settings: dict[str, Any]
) -> dict[str, Any]:
    """Load weights and optimiser state in place, and return the loop's state."""
    tensors, metadata = read_tensors(path)
    state = json.loads(metadata.get("state", "{}"))
    check_version(state.get("format_version"), path)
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
    networks.load_state_dict(section(tensors, "weights/"))
    names = {weight: name for name, weight in networks.named_parameters()}
    for optimizer in optimizers:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        saved = {i: section(tensors, f"optimizer/{names[weight]}/") for i, weight in enumerate(weights)}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": {i: s for i, s in saved.items() if s}})
    return state

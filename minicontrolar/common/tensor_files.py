"""Tensors on disk: safetensors files, so nothing is ever unpickled, and the versions of our format."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from .errors import InputError
from .files import write_atomically

FORMAT_VERSION = 4  # of checkpoints and of model folders
RENAMED_IN_4 = {".clock.": ".time_proj.", ".speeds.": ".freqs."}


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


def migrate(tensors: dict[str, Tensor], version: int) -> dict[str, Tensor]:
    """Today's names for an older file's tensors. Otherwise it only lacks settings that have defaults."""
    for old, new in RENAMED_IN_4.items() if version < 4 else ():
        tensors = {f".{name}".replace(old, new)[1:]: tensor for name, tensor in tensors.items()}
    return tensors

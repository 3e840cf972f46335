"""Finding a released file, reading its tensors, and filling a network with exactly those."""

import argparse
import os
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ..common.errors import InputError
from .keys import Weights

REPOSITORIES = {  # where each bare file name lives on huggingface.co
    r"(canny_MR|depth_MR|hed|seg_cocostuff|edge_base|depth_base)\.safetensors": "wondervictor/ControlAR",
    r"vq_ds16_t2i\.pt|t2i_XL_stage(1_256|2_512)\.pt": "peizesun/llamagen_t2i",
    r"vq_ds(8|16)_c2i\.pt|c2i_(B|L|XL|XXL|3B)_(256|384)\.pt": "FoundationVision/LlamaGen",
}


def locate(source: str | os.PathLike[str]) -> Path:
    """A path if it exists. Otherwise a released file's name, or hf://OWNER/REPOSITORY/FILE, is downloaded."""
    name, path = os.fspath(source), Path(source).expanduser()
    if path.is_file():
        return path
    known = [
        (repository, name) for pattern, repository in REPOSITORIES.items() if re.fullmatch(pattern, name)
    ]
    spelled = re.findall(r"^hf://([^/]+/[^/]+)/(.+)", name)
    spelled += [(r, name.removeprefix(f"{r}/")) for r in REPOSITORIES.values() if name.startswith(f"{r}/")]
    if not known + spelled:
        raise InputError(
            f"{name!r} is not a file. Give a path, a released file's name or hf://OWNER/REPOSITORY/FILE."
        )
    from huggingface_hub import hf_hub_download

    repository, file = (known + spelled)[0]
    try:
        return Path(hf_hub_download(repository, file))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name!r} is not here, and could not be fetched from huggingface.co/{repository} "
            f"({type(error).__name__}). Download it yourself, and give its path."
        ) from None


def read_weights(path: Path) -> Weights:
    """The tensors are mapped from the disk, and not yet in memory."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        # Training checkpoints also hold their options, which are plain data. Any other object is refused.
        with torch.serialization.safe_globals([argparse.Namespace]):
            saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise InputError(
            f"{str(path)!r} is damaged, or holds more than tensors and could run code. Use the original."
        ) from None
    except Exception as error:  # each layer of the two formats has its own kind
        raise InputError(f"{str(path)!r} is cut off or damaged ({error!s:.80}). Download it again.") from None
    if isinstance(saved, Mapping):
        saved = next((saved[key] for key in ("model", "module", "state_dict") if key in saved), saved)
    if not isinstance(saved, Mapping) or not all(isinstance(x, Tensor) for x in saved.values()):
        raise InputError(f"{str(path)!r} holds no model's weights. Use the authors' own file.")
    return dict(saved)


def fill(network: nn.Module, weights: Weights, path: Path, device: torch.device, dtype: torch.dtype) -> None:
    """Strictly, into a network on the meta device. The backbone's matrices get `dtype`, and the rest fp32."""
    wanted = {name: x.shape for name, x in network.state_dict().items()}
    faults = [f"{name} is missing" for name in wanted if name not in weights]
    faults += [f"{name} is unexpected" for name in weights if name not in wanted]
    faults += [
        f"{name} has another shape" for name, x in weights.items() if wanted.get(name, x.shape) != x.shape
    ]
    if faults:
        raise InputError(f"{str(path)!r} is not in the released layout: {'; '.join(faults[:5])}.")
    for name, tensor in weights.items():
        weights[name] = tensor.to(
            device, dtype if name.startswith("backbone.") and tensor.ndim == 2 else torch.float32
        )
    network.load_state_dict(weights, assign=True)
    network.eval().requires_grad_(False)

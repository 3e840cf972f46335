"""A finished model of either method: a folder with config.json, and a safetensors file for each network."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .checkpoints import FORMAT_VERSION, check_version, read_tensors, write_tensors
from .errors import InputError
from .files import write_atomically

BUNDLED = Path(__file__).parent / "weights"


def find_model(name: str | os.PathLike[str]) -> Path:
    """A plain name is a bundled model if there is one; anything else is a path."""
    bundled = sorted(config.parent.name for config in BUNDLED.glob("*/config.json"))
    if name in bundled and Path(name, "config.json").is_file():
        raise InputError(
            f"{name!r} is both a bundled model and a folder here. Write ./{name} for the folder."
        )
    folder = BUNDLED / name if name in bundled else Path(name).expanduser()
    if (folder / "config.json").is_file():
        return folder
    if (folder / "training").is_dir():
        raise InputError(
            f"The run in {str(folder)!r} has not finished. Repeat its train command to resume it."
        )
    raise InputError(
        f"There is no model {os.fspath(name)!r}. "
        f"Give a folder that holds a config.json, or a bundled name: {', '.join(bundled)}."
    )


def refuse_finished(folder: Path) -> None:
    if (folder / "config.json").exists():
        raise InputError(
            f"{str(folder)!r} holds a finished model, which is never overwritten. Use another folder."
        )


def write_model(folder: Path, networks: Mapping[str, Any], config: dict[str, Any]) -> None:
    refuse_finished(folder)
    for name, network in networks.items():
        weights = {key: tensor.half() for key, tensor in network.state_dict().items()}
        write_tensors(
            folder / f"{name}.safetensors", weights, {"tokenizer": networks["tokenizer"].fingerprint()}
        )
    # Written last: a folder is a model only once it is whole.
    text = json.dumps({"format_version": FORMAT_VERSION} | config, indent=2)
    write_atomically(folder / "config.json", text.encode() + b"\n")


def load_weights(network: nn.Module, path: Path) -> str | None:
    """Fill `network`, and return the fingerprint of the tokenizer that it was saved with."""
    weights, metadata = read_tensors(path)
    if {k: w.shape for k, w in weights.items()} != {k: w.shape for k, w in network.state_dict().items()}:
        raise InputError(f"{str(path)!r} does not match config.json. Restore this model's own files.")
    network.load_state_dict(weights)
    network.eval()
    return metadata.get("tokenizer")


def read_model(name: str | os.PathLike[str], build: Callable[[dict[str, Any]], Any]) -> Any:
    """`build` turns a config into a pipeline, whose `networks` are then filled."""
    folder = find_model(name)
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes())
        check_version(config["format_version"], path)
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
            pipe = build(config)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{str(path)!r} is damaged or is not a minicontrolar model's ({cause}).") from None
    *_, learned_from = (
        load_weights(net, folder / f"{name}.safetensors") for name, net in pipe.networks.items()
    )
    if learned_from != pipe.tokenizer.fingerprint():
        raise InputError(
            f"The generator in {str(folder)!r} was trained with another tokenizer than the one beside it, "
            "so its tokens would be misread. Restore the run's own tokenizer.safetensors."
        )
    return pipe

"""A finished model of either method: a folder with config.json, and a safetensors file for each network."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ..common.errors import InputError
from ..common.files import is_run, write_atomically
from ..common.tensor_files import FORMAT_VERSION, check_version, migrate, read_tensors, write_tensors
from ..variants.lora import plain_weights
from ..vq import Quantizer

BUNDLED = Path(__file__).parent.parent / "weights"


def fingerprint(tokenizer: nn.Module) -> str:
    """Names what its tokens mean. It is taken in fp16, so that saving does not change it."""
    vectors = torch.cat([book.vectors for book in tokenizer.modules() if isinstance(book, Quantizer)])
    return hashlib.sha256(vectors.detach().half().cpu().numpy().tobytes()).hexdigest()[:16]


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
    if is_run(folder):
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
    for path in (folder / f"{name}.safetensors" for name in networks):  # a killed save may have left ours
        if path.exists() and "tokenizer" not in read_tensors(path)[1]:
            raise InputError(f"{str(path)!r} exists, and is never overwritten. Use another folder.")
    for name, network in networks.items():
        weights = {key: tensor.half() for key, tensor in plain_weights(network).items()}
        write_tensors(
            folder / f"{name}.safetensors", weights, {"tokenizer": fingerprint(networks["tokenizer"])}
        )
    # Written last: a folder is a model only once it is whole.
    text = json.dumps({"format_version": FORMAT_VERSION} | config, indent=2)
    write_atomically(folder / "config.json", text.encode() + b"\n")


def load_weights(network: nn.Module, path: Path, version: int) -> str | None:
    """Fill `network`, and return the fingerprint of the tokenizer that it was saved with."""
    weights, metadata = read_tensors(path)
    weights = migrate(weights, version)
    if {k: w.shape for k, w in weights.items()} != {k: w.shape for k, w in network.state_dict().items()}:
        raise InputError(f"{str(path)!r} does not match config.json. Restore this model's own files.")
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"{str(path)!r} holds NaN or infinite weights. Restore it, or train it again.")
    network.load_state_dict(weights)
    network.eval()
    return metadata.get("tokenizer")


class SizeLimit(TorchFunctionMode):
    """Stops building networks that would be far larger than their files, before the memory is taken."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.room = 10**7 + 2 * sum(path.stat().st_size for path in folder.glob("*.safetensors"))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn) and args:
            self.room -= 1000 + math.prod(args if isinstance(args[0], int) else args[0])
            if self.room < 0:
                raise ValueError("its sizes are far larger than the weights beside it")
        return function(*args, **kwargs or {})


def read_model(name: str | os.PathLike[str], build: Callable[[dict[str, Any]], Any]) -> Any:
    """`build` turns a config into a pipeline, whose `networks` are then filled."""
    folder = find_model(name)
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes())
        check_version(config["format_version"], path)
        with torch.random.fork_rng(devices=[]), SizeLimit(folder):  # the caller's random numbers stay
            pipe = build(config)
        # Bundled models that have the same tokenizer keep one copy of it.
        homes = {"tokenizer": BUNDLED / config["tokenizer_of"]} if "tokenizer_of" in config else {}
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{str(path)!r} is damaged or is not a minicontrolar model's ({cause}).") from None
    *_, learned_from = (
        load_weights(net, homes.get(name, folder) / f"{name}.safetensors", config["format_version"])
        for name, net in pipe.networks.items()
    )
    if learned_from != fingerprint(pipe.tokenizer):
        raise InputError(
            f"The generator in {str(folder)!r} was trained with another tokenizer than the one beside it, "
            "so its tokens would be misread. Restore the run's own tokenizer.safetensors."
        )
    return pipe

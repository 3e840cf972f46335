"""A finished model on disk: a folder with config.json, tokenizer.safetensors and generator.safetensors."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .checkpoints import FORMAT_VERSION, check_version, read_tensors, write_tensors
from .errors import InputError
from .files import write_atomically
from .model import Generator, GeneratorConfig
from .sampling import Sampling
from .tensors import control_channels
from .vq import Tokenizer, TokenizerConfig

BUNDLED = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Card:
    """What a model was trained on, and how it likes to be sampled."""

    classes: list[str]
    control_kinds: list[str]
    sides: tuple[int, int]  # the shortest and longest side seen in training
    seg_labels: int = 0
    defaults: Sampling = Sampling()
    command: str = ""
    defaults_without_control: Sampling | None = None  # with no edges to hold it, a picture needs more noise
    training: dict[str, Any] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)  # what a learned word encoder knows
    longest_prompt: int = 0  # in words

    def sampling(self, controlled: bool) -> Sampling:
        return self.defaults if controlled else self.defaults_without_control or self.defaults


def new_generator(
    config: GeneratorConfig, tokenizer: Tokenizer, card: Card, pretrained: bool = False
) -> Generator:
    channels = sum(control_channels(card.control_kinds, card.seg_labels).values())
    codebook, stride = tokenizer.quantizer.codebook, tokenizer.config.stride
    return Generator(
        config, codebook, stride, len(card.words if config.text else card.classes), channels, pretrained
    )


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


def save_model(folder: Path, tokenizer: Tokenizer, generator: Generator, card: Card) -> None:
    refuse_finished(folder)
    for name, network in (("tokenizer", tokenizer), ("generator", generator)):
        weights = {key: tensor.half() for key, tensor in network.state_dict().items()}
        write_tensors(folder / f"{name}.safetensors", weights, {"tokenizer": tokenizer.fingerprint()})
    config = {"format_version": FORMAT_VERSION, "tokenizer": asdict(tokenizer.config)}
    config |= {"generator": asdict(generator.config), "card": asdict(card)}
    # Written last: a folder is a model only once it is whole.
    write_atomically(folder / "config.json", json.dumps(config, indent=2).encode() + b"\n")


def load_weights(network: nn.Module, path: Path) -> str | None:
    """Fill `network`, and return the fingerprint of the tokenizer that it was saved with."""
    weights, metadata = read_tensors(path)
    if {k: w.shape for k, w in weights.items()} != {k: w.shape for k, w in network.state_dict().items()}:
        raise InputError(f"{str(path)!r} does not match config.json. Restore this model's own files.")
    network.load_state_dict(weights)
    network.eval()
    return metadata.get("tokenizer")


def load_model(name: str | os.PathLike[str]) -> tuple[Tokenizer, Generator, Card]:
    folder = find_model(name)
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes())
        check_version(config["format_version"], path)
        saved = config["card"]
        saved |= {
            key: Sampling(**saved[key]) for key in ("defaults", "defaults_without_control") if saved.get(key)
        }
        card = Card(**saved | {"sides": tuple(saved["sides"])})
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
            tokenizer = Tokenizer(TokenizerConfig(**config["tokenizer"]))
            generator = new_generator(GeneratorConfig(**config["generator"]), tokenizer, card)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{str(path)!r} is damaged or is not a minicontrolar model's ({cause}).") from None
    load_weights(tokenizer, folder / "tokenizer.safetensors")
    if load_weights(generator, folder / "generator.safetensors") != tokenizer.fingerprint():
        raise InputError(
            f"The generator in {str(folder)!r} was trained with another tokenizer than the one beside it, "
            "so its tokens would be misread. Restore the run's own tokenizer.safetensors."
        )
    return tokenizer, generator, card

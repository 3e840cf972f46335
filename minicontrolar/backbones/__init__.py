"""Sequence models. They know nothing of pictures or control."""

from collections.abc import Callable
from typing import Any

from .mamba import Mamba
from .transformer import Transformer

Cache = list[Any]  # one entry for each layer, of the backbone's own kind
BACKBONES: dict[str, Callable[..., Any]] = {"transformer": Transformer, "mamba": Mamba}

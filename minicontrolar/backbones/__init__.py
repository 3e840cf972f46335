"""Sequence models. They know nothing of pictures or control."""

from .transformer import Transformer

BACKBONES = {"transformer": Transformer}

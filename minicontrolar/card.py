"""What a ControlAR model knows beside its weights."""

from dataclasses import dataclass, field
from typing import Any

from .model import Generator, GeneratorConfig
from .sampling import Sampling
from .tensors import control_channels
from .vq import Tokenizer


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

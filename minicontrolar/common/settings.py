"""Settings that check their own range, and those of sampling, which `generate` and its command read here."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import check_number


def setting(default: float, low: float = 0, high: float = math.inf, help: str = "") -> Any:
    """A field of `Settings` that must lie in a range."""
    return field(default=default, metadata={"range": (low, high), "help": help})


def parse_names(text: str) -> list[str]:
    """Each of the names between the commas, once."""
    return list(dict.fromkeys(name.strip() for name in text.split(",")))


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for entry in fields(self):
            if entry.metadata:
                low, high = entry.metadata["range"]
                check_number(entry.name, getattr(self, entry.name), low, high, whole=entry.type is int)


@dataclass(frozen=True)
class Sampling(Settings):
    """For ControlAR."""

    strength: float = setting(1.0, 0, 10, "Scales the control. 0 ignores it, and 1 is as trained.")
    guidance: float = setting(2.0, 0, 100, "1 is unguided; more exaggerates the conditions.")
    temperature: float = setting(1.0, 0, 100, "Lower is smoother; 0 always takes the likeliest token.")
    top_k: int = setting(0, help="Sample from this many codes; 0 is all.")
    top_p: float = setting(1.0, 0, 1, "Sample from this much of the probability.")
    min_p: float = setting(0.0, 0, 1, "Keeps guidance to codes this likely, relative to the likeliest.")

    def uncond_branches(self, prompted: bool) -> dict[float, float]:
        """The runs with no prompt to guide away from, as {the control's strength: the guidance scale}."""
        conditioned = prompted or self.strength > 0
        return {0.0: self.guidance} if conditioned and self.guidance != 1 else {}


@dataclass(frozen=True)
class Denoising(Settings):
    """For Frido."""

    steps: int = setting(12, 1, 1000, "For Frido: denoising steps for each scale.")
    guidance: float = setting(2.0, 0, 100, "1 is unguided; more exaggerates the conditions.")
    eta: float = setting(0.0, 0, 1, "For Frido: fresh noise at each step. 0 is DDIM, and 1 is like DDPM.")

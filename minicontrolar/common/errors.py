"""The one exception for a user's mistakes, and the checks that several modules share."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")
EXTENSIBLE = ("control kind", "fusion", "encoder", "backbone")


class InputError(ValueError):
    """Something the user can put right. The message names the cause and the cure."""


def choices(names: Sequence[str], wanted: object) -> str:
    """All of a short list. Of a long one, those that look most like `wanted`."""
    if len(names) <= 60:
        return ", ".join(names)
    return f"{', '.join(get_close_matches(str(wanted)[:100], names, 10, 0))} and {len(names) - 10} more"


def look_up(table: Mapping[str, T], name: object, what: str) -> T:
    if not isinstance(name, str) or name not in table:
        hint = " If it is your own, first import its file, or name that with --plugin." * (what in EXTENSIBLE)
        raise InputError(f"Unknown {what} {name!r}. Choose from: {choices(list(table), name)}.{hint}")
    return table[name]


def check_number(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    kind, noun = (Integral, "whole number") if whole else (Real, "number")
    if not (issubclass(type(value), kind) and low <= value <= high):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a {noun} {limits}, not {value!r}.")

"""The one exception for a user's mistakes, and the checks that several modules share."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Something the user can put right. The message names the cause and the cure."""


def look_up(table: Mapping[str, T], name: object, what: str) -> T:
    if not isinstance(name, str) or name not in table:
        raise InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]


def check_number(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    kind, noun = (Integral, "whole number") if whole else (Real, "number")
    if not (issubclass(type(value), kind) and low <= value <= high):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a {noun} {limits}, not {value!r}.")

"""`check` says "not attempted", "wrong" with a hint, or "right", and never stops the lesson."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .checks import CHECKS, Wrong


@dataclass(frozen=True)
class Verdict:
    exercise: str
    status: str
    hint: str = ""

    def __repr__(self) -> str:
        return f"{self.exercise}: {self.status}. {self.hint}".strip()


def attempted(value: Any) -> Any:
    if value is None or value is ...:
        raise NotImplementedError
    return value


def watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function whose body is still `...` returns None, which counts as a blank."""
    return lambda *arguments: attempted(function(*arguments))


def check(exercise: str, answer: Any) -> Verdict:
    if exercise not in CHECKS:
        return Verdict(exercise, "wrong", f"There is no such exercise. The names are: {', '.join(CHECKS)}.")
    try:
        CHECKS[exercise](watched(answer) if callable(answer) else attempted(answer))
    except NotImplementedError:
        return Verdict(exercise, "not attempted")
    except Wrong as hint:
        return Verdict(exercise, "wrong", str(hint))
    except Exception as error:  # a student's code may raise anything
        return Verdict(exercise, "wrong", f"Checking your answer raised {type(error).__name__}: {error}")
    return Verdict(exercise, "right")

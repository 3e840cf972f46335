"""`check` says "not attempted", "wrong" with a hint, or "right", and never stops the lesson."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from .checks import CHECKS, Wrong

BUGS = Path(__file__).with_name("checks") / "bugs.json"  # the find-the-bug cells, as they are handed out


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


def instructions(code: CodeType) -> tuple[object, ...]:
    """What a function does, without its comments and its line numbers."""
    constants = [instructions(x) if isinstance(x, CodeType) else x for x in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, constants


def untouched(exercise: str, answer: Any) -> bool:
    cell = compile(json.loads(BUGS.read_bytes()).get(exercise, ""), exercise, "exec")
    handed_out = [instructions(x) for x in cell.co_consts if isinstance(x, CodeType)]
    return hasattr(answer, "__code__") and instructions(answer.__code__) in handed_out


def check(exercise: str, answer: Any) -> Verdict:
    if exercise not in CHECKS:
        return Verdict(exercise, "wrong", f"There is no such exercise. The names are: {', '.join(CHECKS)}.")
    try:
        CHECKS[exercise](watched(answer) if callable(answer) else attempted(answer))
    except NotImplementedError:
        return Verdict(exercise, "not attempted")
    except Wrong as hint:
        return Verdict(exercise, "not attempted" if untouched(exercise, answer) else "wrong", str(hint))
    except Exception as error:  # a student's code may raise anything
        return Verdict(exercise, "wrong", f"Checking your answer raised {type(error).__name__}: {error}")
    return Verdict(exercise, "right")

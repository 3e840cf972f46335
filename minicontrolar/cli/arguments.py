"""From the words of a command to sizes, strengths, controls and conditions. None of it loads torch."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.settings import parse_names
from ..common.text_files import read_json


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise InputError(f"--size is WIDTHxHEIGHT in pixels, such as 96x64, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def parse_strengths(entries: list[str], kinds: Iterable[str]) -> float | dict[str, float] | None:
    """A bare number is for every control that has no KIND=NUMBER of its own."""
    try:
        numbers = {name: float(text) for name, _, text in (entry.rpartition("=") for entry in entries)}
    except ValueError:
        raise InputError(
            f"--strength is a number or KIND=NUMBER, such as depth=0.5, not {entries}."
        ) from None
    shared = numbers.pop("", None)
    return ({} if shared is None else dict.fromkeys(kinds, shared)) | numbers if numbers else shared


def gather_controls(
    photo: Path | None,
    scene_number: int | None,
    kinds: str,
    entries: list[str],
    size: tuple[int, int] | None,
    depth_model: str = "",
    device: str | None = None,
) -> tuple[dict[str, Any], list[Path]]:
    """The maps by kind, and the files that they came from."""
    from ..common.images import open_image
    from ..controls import extract_control

    maps, inputs, wanted = {}, [], parse_names(kinds)
    if photo and scene_number is not None:
        raise InputError("Both --image and --scene are given. Keep one.")
    if photo:
        opened = open_image(photo)
        maps, inputs = (
            {kind: extract_control(opened, kind, model=depth_model, device=device) for kind in wanted},
            [photo],
        )
    if scene_number is not None:
        from ..datasets.scenes import scene

        maps = {kind: scene(scene_number, size or (64, 64)).control(kind) for kind in wanted}
    for entry in entries:
        name, _, file = entry.partition("=")
        if not file:
            raise InputError(f"--control is KIND=FILE, such as canny=sketch.png, not {entry!r}.")
        if name in maps:
            raise InputError(f"The {name} control is given twice. Keep one --image or --control for it.")
        inputs.append(Path(file).expanduser())
        maps[name] = open_image(file)
    return maps, inputs


def parse_pairs(text: str, option: str) -> dict[str, str]:
    pairs = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    if not all(sign for _, sign, _ in pairs):
        raise InputError(f"{option} takes pairs such as file=image,label=type, not {text!r}.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def read_entries(path: Path, kind: str, keys: tuple[str, ...]) -> Any:
    """A JSON list, bare or as {kind: [...]}. An entry is a list, or an object with `keys`."""
    entries = read_json(path)
    entries = entries.get(kind, entries) if isinstance(entries, dict) else entries
    if not isinstance(entries, list):
        raise InputError(f"{str(path)!r} must hold a list, with [{', '.join(keys)}] for each entry.")
    return [[x[key] for key in keys] if isinstance(x, dict) and x.keys() >= {*keys} else x for x in entries]


def read_layout(path: Path) -> Any:
    return read_entries(path, "layout", ("name", "box"))


def read_graph(path: Path) -> Any:
    return read_entries(path, "graph", ("subject", "relation", "object"))

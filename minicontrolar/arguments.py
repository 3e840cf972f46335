"""From a caller's words to seeds, sizes, strengths, conditions and paths. None of it loads torch."""

import re
import secrets
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from .errors import InputError, check_number
from .text_files import read_json


def choose_seeds(seed: int | None, count: int) -> range:
    """Picture i uses seed + i."""
    from .images import check_picture_count

    seed = secrets.randbelow(10**6) if seed is None else seed
    check_number("seed", seed, 0, 2**31 - 1, whole=True)
    check_picture_count(count)
    return range(int(seed), int(seed) + count)


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise InputError(f"--size is WIDTHxHEIGHT in pixels, such as 96x64, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def output_paths(out: Path | None, stem: str, number: int, inputs: list[Path]) -> list[Path]:
    """One path for each picture. Only a name that the user chose may replace a file, and never an input."""
    from .images import format_for

    if out is None:
        names = (Path("out", f"{stem}-{i}.png") for i in count())
        free = (name for name in names if not name.exists())
        return [next(free) for _ in range(number)]
    format_for(out)
    paths = [out] if number == 1 else [out.with_stem(f"{out.stem}-{i}") for i in range(number)]
    for path in paths:
        if path.is_dir() or (path.exists() and any(i.exists() and path.samefile(i) for i in inputs)):
            raise InputError(f"{str(path)!r} is a folder or one of the inputs. Choose another --out.")
    return paths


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
) -> tuple[dict[str, Any], list[Path]]:
    """The maps by kind, and the files that they came from."""
    from .controls import extract_control
    from .images import open_image

    maps, inputs, wanted = {}, [], parse_kinds(kinds)
    if photo and scene_number is not None:
        raise InputError("Both --image and --scene are given. Keep one.")
    if photo:
        opened = open_image(photo)
        maps, inputs = {kind: extract_control(opened, kind, model=depth_model) for kind in wanted}, [photo]
    if scene_number is not None:
        from .datasets.scenes import scene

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


def parse_kinds(text: str) -> list[str]:
    """Each of the names between the commas, once."""
    return list(dict.fromkeys(kind.strip() for kind in text.split(",")))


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

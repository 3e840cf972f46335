"""What a run records of its photos, so that it knows them again wherever they are moved."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..common.errors import InputError
from .base import Dataset
from .listing import tidy
from .photos import Photos
from .splits import content_key

RECORDED = 1000  # held-out photos, and a fifth as many of the others


def keys(data: Photos, indices: Iterable[int]) -> list[str]:
    return [content_key(data.files, data.records[index].path) for index in indices]


def contents(data: Photos) -> str:
    """Changes if pictures change their class under the same names, as when two folders swap theirs."""
    first = data.train[:RECORDED]
    labelled = keys(data, first), [data.names[index] for index in first]
    return hashlib.sha256(ascii(labelled).encode()).hexdigest()[:16]


def split_record(data: Photos) -> dict[str, str]:
    sides = {"held_out": data.held_out[:RECORDED], "train": data.train[: RECORDED // 5]}
    return {side: " ".join(keys(data, indices)) for side, indices in sides.items()}


def recorded_held_out(data: Photos, record: Mapping[str, str]) -> list[int]:
    held_out, learned = record["held_out"].split(), record["train"].split()
    sizes = {int(key.partition("-")[0], 16) for key in (*held_out, *learned)}
    alike = [i for i in (*data.held_out, *data.train) if data.files.size(data.records[i].path) in sizes]
    found = dict(zip(keys(data, alike), alike))
    own = [found[key] for key in dict.fromkeys(held_out) if key in found]
    if not own and found.keys() & {*learned}:
        raise InputError("The model learned from these photos. Give the whole folder, or other photos.")
    return own


def split_for(data: Dataset, training: Mapping[str, Any]) -> tuple[Sequence[int], Sequence[int]]:
    """The pictures to compare with and those to score on, for a model with this record of its training."""
    if not isinstance(data, Photos):
        return data.train, data.held_out
    if "split" in training:
        held_out = recorded_held_out(data, training["split"]) or data.held_out
    else:  # the lottery of format 3 and earlier knew nothing of copies
        lone = {group[0] for group in data.groups if len(group) == 1}
        held_out = [index for index in data.held_out if index in lone] or data.held_out
    left_out, scored = {*map(tidy, training.get("reading", {}).get("leave_out", ()))}, {*held_out}
    others = [index for index in (*data.train, *data.held_out) if index not in scored]
    train, held_out = ([i for i in side if data.names[i] not in left_out] for side in (others, held_out))
    return train, held_out

"""Which photos are held out: as the folder says, or by lottery, and never one whose copy is learned from."""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from .listing import Listing, Record, stem

TRAIN, HELD_OUT = "train", "held out"
HELD_OUT_SHARE = 0.1
SPLIT_NAME = re.compile(  # such as train, val2017, seg_test, training_set, or CycleGAN's testA
    r"(?:.*[-_ ])?(?i:(train(?:ing)?)|val|valid|validation|test(?:ing)?|eval|dev)"
    r"(?i:[-_ ]?(?:\d+|set|data|images))?([AB])?"
)


def side_of(name: str) -> str:
    found = SPLIT_NAME.fullmatch(name)
    return "" if not found else TRAIN if found[1] else HELD_OUT


def split_depth(paths: Sequence[str]) -> int | None:
    """At which level the folders are a split. `train` beside `bus` and `car`, with no test, is a class."""
    folders = {tuple(path.split("/")[:-1]) for path in paths}
    for depth in range(4):
        below = [parts[depth:] for parts in folders if len(parts) > depth]
        sides = {side_of(parts[0]) for parts in below}
        classes = {parts[1] for parts in below if parts[1:] and side_of(parts[0]) == TRAIN}
        if sides >= {TRAIN, HELD_OUT} or (depth == 0 and (sides == {TRAIN} or len(classes) > 1)):
            return depth
    return None


def side_at(path: str, depth: int | None) -> str:
    parts = path.split("/")[:-1]
    return side_of(parts[depth]) if depth is not None and depth < len(parts) else ""


def tickets(records: Sequence[Record]) -> list[float]:
    """Numbers in [0, 1) fixed by the files' names, so adding photos moves none in or out of training."""
    counts = Counter((record.label, stem(record.path)) for record in records)
    names = []
    for record in records:  # where each item's folder has its main.jpg, the folder's name must do
        crowded = counts[record.label, stem(record.path)] > max(3, len(records) / 50)
        names.append(posixpath.basename(posixpath.dirname(record.path)) if crowded else stem(record.path))
    digests = (hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")) for name in names)
    return [int.from_bytes(digest.digest()[:6]) / 2**48 for digest in digests]


def content_key(files: Listing, path: str) -> str:
    """Its size, and a hash of its two ends. It survives renaming, and says nothing of the picture."""
    size = files.size(path)
    try:
        with open(files.root / path, "rb") as file:
            ends = file.read(2**16)
            file.seek(-min(size, 2**16), os.SEEK_END)
            return f"{size:x}-{hashlib.sha256(ends + file.read()).hexdigest()[:8]}"
    except OSError:  # it is reported when it is decoded
        return f"0-{path}"


def copies(files: Listing, records: Sequence[Record], indices: Sequence[int]) -> list[list[int]]:
    """Groups of equal files, each led by the plainest name. Only files of equal size are opened."""
    sizes, groups = {i: files.size(records[i].path) for i in indices}, defaultdict(list)
    counts = Counter(sizes.values())
    for i in sorted(indices, key=lambda i: (len(stem(records[i].path)), stem(records[i].path))):
        groups[content_key(files, records[i].path) if counts[sizes[i]] > 1 else i].append(i)
    return list(groups.values())


def divide(
    files: Listing, records: Sequence[Record], groups: list[list[int]], drawn: Sequence[float]
) -> set[int]:
    """The held-out records. `groups` are those of `copies`, and `drawn` the `tickets`."""
    indices = [i for group in groups for i in group]
    depth = split_depth([records[i].path for i in indices])
    own = {i for i in indices if (records[i].split or side_at(records[i].path, depth)) == HELD_OUT}
    if 0 < len(own) < len(indices):
        clean = {i for group in groups if own.issuperset(group) for i in group}
        if clean != own:
            outcome = (
                "They are learned from." if clean else "That is all of them, so the scores will flatter."
            )
            files.notes.append(
                f"{len(own - clean)} held-out pictures are copies of training pictures. {outcome}"
            )
        return clean or own
    if len(groups) < 2:
        files.notes.append("All pictures are copies of one, so the scores will flatter.")
        groups = [[i] for i in indices]
    groups = sorted(groups, key=lambda group: (drawn[group[0]], group[0]))
    least = 2 if len(groups) >= 4 else 1  # scoring needs two
    count = np.clip(sum(drawn[group[0]] < HELD_OUT_SHARE for group in groups), least, len(groups) - least)
    return {i for group in groups[:count] for i in group}

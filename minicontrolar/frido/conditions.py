"""Text, labels, scene graphs and layouts -> one kind of sequence, so that one encoder reads all four.

A token is a few symbols, such as ("role", "subject"), ("id", 0) and ("word", "red"). Its vector is the sum of
theirs. That is the paper's recipe for scene graphs, and it serves the other conditions too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..common.errors import InputError, check_number
from ..common.layouts import Box, Graph, Layout, plain_name
from ..common.prompts import Prompts, match_name, split_words

KINDS = ("text", "labels", "graph", "layout")
ROLES = (
    "nothing",
    *KINDS,
    "word",
    "label",
    "subject",
    "relation",
    "object",
    "box",
    "top left",
    "bottom right",
)
SYMBOLS = 7  # the most in one token
CELLS = 16  # the side of the grid on which the paper's corner tokens lie
Symbol = tuple[str, str | int]
Token = tuple[list[Symbol], Box | None]


@dataclass(frozen=True)
class Vocabulary:
    words: Sequence[str]
    objects: Sequence[str]
    relations: Sequence[str]
    longest_prompt: int  # in words
    most_objects: int
    corners: bool = False  # write a box as the paper does

    @cached_property
    def rows(self) -> dict[Symbol, int]:
        """Each symbol's row in the embedding table. Row 0 is padding."""
        groups: dict[str, Sequence[str | int]] = {"role": ROLES, "word": self.words}
        groups |= {"name": self.objects, "relation": self.relations, "id": range(self.most_objects)}
        groups |= {"place": range(self.length), "cell": range(CELLS**2 * self.corners)}
        symbols = [(group, value) for group, values in groups.items() for value in values]
        return {symbol: row for row, symbol in enumerate(symbols, start=1)}

    @property
    def length(self) -> int:
        return 1 + max(self.longest_prompt, 3 * self.most_objects)

    def named(self, name: object, group: str = "name") -> list[Symbol]:
        """A name has a row of its own, and shares those of its words with the captions."""
        names, noun = (self.objects, "object") if group == "name" else (self.relations, group)
        known = match_name(
            name if name in names or not isinstance(name, str) else plain_name(name), names, noun
        )
        words = [("word", word) for word in split_words(known) if ("word", word) in self.rows]
        return [(group, known), *words[:3]]

    def entries(self, value: Any, kind: str, example: str, parts: int = 0) -> list[Any]:
        """`value` as a list, once it is known to look like [example, ...]."""

        def listed(x: object) -> bool:
            return isinstance(x, list | tuple | np.ndarray)

        if not listed(value) or (parts and not all(listed(x) and len(x) == parts for x in value)):
            raise InputError(f"{kind} is a list like [{example}], not {value!r:.80}.")
        if len(value) > self.most_objects:
            raise InputError(
                f"This model takes at most {self.most_objects} entries in {kind}, not {len(value)}."
            )
        return list(value)

    def text(self, prompt: str) -> list[Token]:
        numbers: Any = Prompts("words", [], self.words, self.longest_prompt).label(prompt)
        words = [self.words[number - 1] for number in numbers if number]
        return [([("role", "word"), ("place", i), ("word", word)], None) for i, word in enumerate(words)]

    def labels(self, labels: Sequence[str]) -> list[Token]:
        """A set has no order, so its tokens get no place."""
        names = self.entries(labels, "labels", repr(self.objects[0]))
        return [([("role", "label"), *self.named(name)], None) for name in names]

    def graph(self, graph: Graph) -> list[Token]:
        """Three tokens a link. The role is the paper's part of pair; the ID ties an object's mentions."""
        if not self.relations:
            raise InputError("This model learned from no scene graphs. Give it a prompt, labels or a layout.")
        ids, tokens = dict[tuple[Symbol, str], int](), list[Token]()
        example = repr((self.objects[0], self.relations[0], self.objects[-1]))
        for link, (first, relation, second) in enumerate(self.entries(graph, "graph", example, parts=3)):
            things = [
                (self.named(name)[0], name.removeprefix(plain_name(name)).strip()) for name in (first, second)
            ]
            if things[0] == things[1]:
                raise InputError(f"{first!r} is linked to itself. Call a second one '{first} #2'.")
            a, b = (("id", ids.setdefault(thing, len(ids))) for thing in things)
            tokens += [
                ([("role", "subject"), ("place", link), a, *self.named(first)], None),
                ([("role", "relation"), ("place", link), *self.named(relation, "relation")], None),
                ([("role", "object"), ("place", link), b, *self.named(second)], None),
            ]
        if len(ids) > self.most_objects:
            raise InputError(
                f"This model draws at most {self.most_objects} objects, and the graph has {len(ids)}."
            )
        return tokens

    def layout(self, layout: Layout) -> list[Token]:
        """One token for each box, or the paper's three: a grid cell for each corner, and the name."""
        tokens, example = list[Token](), repr((self.objects[0], (0.1, 0.4, 0.4, 0.8)))
        for i, (name, box) in enumerate(self.entries(layout, "layout", example, parts=2)):
            symbols, box = [("role", "box"), *self.named(name)], checked_box(box, name)
            if not self.corners:
                tokens.append((symbols, box))
                continue
            x0, y0, x1, y1 = (round(value * (CELLS - 1)) for value in box)
            tokens += [
                ([("role", "top left"), ("place", i), ("cell", CELLS * y0 + x0)], None),
                ([("role", "bottom right"), ("place", i), ("cell", CELLS * y1 + x1)], None),
                ([("place", i), *symbols], None),
            ]
        return tokens

    def encode(self, kind: str = "text", value: Any = "") -> np.ndarray:
        """(length, SYMBOLS + 4): each token's rows, then its box. With no arguments, the null condition."""
        tokens: list[Token] = getattr(self, kind)(value)
        table = np.zeros((self.length, SYMBOLS + 4), np.float32)
        opening: Token = ([("role", kind if tokens else "nothing")], None)
        for row, (symbols, box) in zip(table, [opening, *tokens]):
            row[: len(symbols)], row[SYMBOLS:] = [self.rows[symbol] for symbol in symbols], box or 0
        return table


def checked_box(box: Any, name: str) -> Box:
    if not isinstance(box, list | tuple | np.ndarray) or len(box) != 4:
        raise InputError(f"The box of {name!r} must be four numbers, x0, y0, x1, y1, not {box!r:.60}.")
    for axis, value in zip(("x0", "y0", "x1", "y1"), box):
        check_number(f"A box holds fractions of the picture, so {axis} of {name!r}", value, 0, 1)
    x0, y0, x1, y1 = map(float, box)
    if x0 >= x1 or y0 >= y1:
        raise InputError(
            f"The box of {name!r} is empty. Give its corners, with x0 < x1 and y0 < y1, not its size."
        )
    return x0, y0, x1, y1

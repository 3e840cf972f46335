"""A data set's example -> the conditions that describe it, cut down to what a model's vocabulary can say."""

from typing import Any

import numpy as np

from ..common.layouts import plain_name
from ..common.prompts import Prompts
from ..datasets.base import Example
from ..frido.conditions import Vocabulary


def condition_of(
    example: Example, kind: str, known: Vocabulary, rng: np.random.Generator | None = None
) -> Any:
    """What a user would pass as `kind`. With `rng`, lists come in a random order."""
    if kind == "text":
        return Prompts("words", [], known.words, known.longest_prompt).sayable(example.caption)
    if kind == "graph":
        return graph_of(example, known, rng)
    boxes = [(name, box) for name, box in example.layout() if plain_name(name) in known.objects]
    if len(boxes) > known.most_objects:
        boxes = sorted(boxes, key=lambda e: (e[1][0] - e[1][2]) * (e[1][3] - e[1][1]))[: known.most_objects]
    boxes = shuffled(boxes, rng)
    if kind == "layout":
        return boxes
    return [plain_name(name) for name, _ in boxes] or [example.caption] * (example.caption in known.objects)


def graph_of(
    example: Example, known: Vocabulary, rng: np.random.Generator | None
) -> list[tuple[str, str, str]]:
    """Its links, up to the model's limit of objects. Users leave out links, so training does too."""
    links, named, sparing = [], set[str](), bool(rng and rng.random() < 0.5)
    for first, relation, second in shuffled(list(example.graph(rng)), rng):
        sayable = relation in known.relations and {plain_name(first), plain_name(second)} <= {*known.objects}
        wider = named | {first, second}
        if sayable and len(wider) <= known.most_objects and not (sparing and wider == named):
            links.append((first, relation, second))
            named = wider
    return links[: known.most_objects]


def shuffled(items: list[Any], rng: np.random.Generator | None) -> list[Any]:
    return [items[i] for i in rng.permutation(len(items))] if rng else items

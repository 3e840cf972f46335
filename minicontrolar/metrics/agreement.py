"""Does a picture of a scene show what was asked for? The judge stands in for the paper's YOLO and CLIP."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..common.layouts import Graph, Layout
from .judge import Sighting

DIRECTIONS = {"left of": (1, 0), "right of": (-1, 0), "behind": (0, 1), "in front of": (0, -1)}


def box_iou(a: Sequence[float], b: Sequence[float]) -> float:
    overlap = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return overlap / (sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b)) - overlap)


def average_precision(hits: Sequence[bool], wanted: int) -> float:
    """The area under precision against recall, for detections in falling order of confidence."""
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return float((np.maximum.accumulate(precision[::-1])[::-1] * hits).sum() / wanted)


def in_place(found: Layout, wanted: Layout, words: int) -> list[bool]:
    """For each wanted object: a box overlaps it by half, and has its colour (1 word) or its shape too (2)."""
    return [
        any(
            name.split()[:words] == other.split()[:words] and box_iou(box, there) >= 0.5
            for other, there in found
        )
        for name, box in wanted
    ]


def holds(found: Layout, graph: Graph) -> list[bool]:
    """For each link: both colours are there, and their centres lie as the relation says."""
    centres = {name.split()[0]: np.reshape(box, (2, 2)).mean(0) for name, box in found}
    return [
        bool(a in centres and b in centres and (centres[b] - centres[a]) @ DIRECTIONS[relation] > 0)
        for a, relation, b in (
            (first.split()[0], relation, second.split()[0]) for first, relation, second in graph
        )
    ]


def colours(layout: Layout) -> set[str]:
    return {name.split()[0] for name, _ in layout}


def overlap(found: Layout, names: Sequence[str]) -> float:
    """1 if the picture has exactly the named objects. Missing and extra ones both cost."""
    seen, asked = Counter(name for name, _ in found), Counter(names)
    return (seen & asked).total() / (seen | asked).total()


def detections(seen: Sighting, wanted: Layout) -> list[tuple[str, float, bool]]:
    """Each found object's name and confidence, and whether it is the surest match of a wanted box."""
    rest, results = list(wanted), []
    for confidence, (name, box) in sorted(zip(seen.confidences, seen.layout), reverse=True):
        matches = [entry for entry in rest if entry[0] == name and box_iou(entry[1], box) >= 0.5]
        if matches:
            rest.remove(matches[0])
        results.append((name, confidence, bool(matches)))
    return results


def box_ap(found: Sequence[list[tuple[str, float, bool]]], layouts: Sequence[Layout]) -> float:
    """AP at an IoU of 0.5 from each picture's `detections`, averaged over the names, from 0 to 100."""
    ranked = sorted((entry for picture in found for entry in picture), key=lambda entry: -entry[1])
    counts = Counter(name for layout in layouts for name, _ in layout)
    each = [
        average_precision([hit for other, _, hit in ranked if other == name], n) for name, n in counts.items()
    ]
    return 100 * float(np.mean(each))

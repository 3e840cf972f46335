"""What each bundled model's sketchpad shows before anyone has drawn."""

import numpy as np

from ...datasets.samples import SHIRT_DABS, TULIP, TULIP_DABS, outline_points
from .drawing import Drawing, Points, Stroke


def fractions(numbers: list[int]) -> Points:
    return (np.reshape(numbers, (-1, 2)) / 400).tolist()


def paint(dabs: list[tuple[str, list[int]]]) -> list[Stroke]:
    return [Stroke("paint", fractions(dab), colour) for colour, dab in dabs]


OUTLINE = (outline_points("T-Shirt") / 100).tolist()
SHIRT = Stroke("lines", [*OUTLINE, OUTLINE[0]]), *paint(SHIRT_DABS)
BALL = [[0.45 + 0.17 * np.cos(t), 0.5 + 0.17 * np.sin(t)] for t in np.linspace(0, 2 * np.pi, 30)]
FLOWER = *(Stroke("lines", fractions(line)) for line in TULIP), *paint(TULIP_DABS)
EXAMPLES = {  # a prompt and a drawing
    "clothes": ("T-Shirt", Drawing(strokes=SHIRT)),
    "flowers": ("tulips", Drawing(strokes=FLOWER)),
    "scenes": ("a red sphere", Drawing(strokes=(Stroke("mask", BALL, 1),))),
    "frido": (
        "",
        Drawing(boxes=(("red cube", (0.55, 0.1, 0.9, 0.48)), ("blue sphere", (0.1, 0.55, 0.45, 0.9)))),
    ),
}

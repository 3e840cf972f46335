"""How objects, their boxes and their relations are written."""

import re
from collections.abc import Sequence

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
Layout = Sequence[tuple[str, Box]]
Graph = Sequence[tuple[str, str, str]]  # subject, relation, object


def plain_name(name: str) -> str:
    """Without a number, such as that of "man #2", who is a second man."""
    return re.sub(r"\s*#\d+$", "", name)

"""Control maps, as Pillow images. kinds.py has one entry for each kind: extract it, read it, score it."""

from .filters import canny, coarse_colours, line_art, outlines, ramp, soft_edges
from .kinds import KINDS, LINE_KINDS, Kind, extract_control, read_control, spelled, visible
from .palettes import UNLABELLED

__all__ = [
    "KINDS", "LINE_KINDS", "UNLABELLED", "Kind", "canny", "coarse_colours", "extract_control", "line_art",
    "outlines", "ramp", "read_control", "soft_edges", "spelled", "visible",
]  # fmt: skip

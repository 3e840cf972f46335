"""`scenes`: coloured solids on a floor, rendered at any size, with exact depth, masks, boxes and captions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
from PIL import Image

from ..common.errors import check_number
from ..common.images import Size, check_size
from ..common.layouts import Box, Graph, Layout
from ..controls import extract_control
from ..controls.readers import stretch
from .base import Dataset, Example
from .raytracer import RIGHT, SHAPES, UP, Solid, shade, trace

COLOURS = {
    "red": (0.88, 0.14, 0.12),
    "green": (0.16, 0.70, 0.20),
    "blue": (0.14, 0.28, 0.92),
    "yellow": (0.95, 0.85, 0.12),
    "purple": (0.62, 0.18, 0.80),
    "cyan": (0.12, 0.82, 0.86),
}
CLASSES = list(COLOURS)
NAMES = [f"{colour} {shape}" for colour in COLOURS for shape in SHAPES]
SEG_LABELS = ["floor", *SHAPES]
MAX_SCENE_PIXELS = 2048 * 2048
OPPOSITES = {"left of": "right of", "right of": "left of", "in front of": "behind", "behind": "in front of"}


def half_view(size: Size) -> tuple[float, float]:
    """Half of the width and height in view. The short side is fixed, so a longer picture shows more floor."""
    return 2 * size[0] / min(size), 2 * size[1] / min(size)


@dataclass(frozen=True)
class Scene:
    size: Size
    solids: tuple[Solid, ...]  # left to right
    names: tuple[str, ...]
    floor: tuple[float, ...]

    @property
    def labels(self) -> list[str]:
        return list(self.names)

    @property
    def caption(self) -> str:
        *others, last = (f"a {name}" for name in self.names)
        return f"{', '.join(others)} and {last}" if others else last

    @property
    def layout(self) -> list[tuple[str, Box]]:
        """Each object's box: x0, y0, x1, y1 as fractions of the picture."""
        (w, h), boxes = half_view(self.size), []
        for s in self.solids:
            x, y, dx, dy = (w + s.u) / 2 / w, (h - s.v) / 2 / h, s.reach(RIGHT) / 2 / w, s.reach(UP) / 2 / h
            boxes.append((x - dx, y - dy, x + dx, y + dy))
        return list(zip(self.names, boxes))

    @property
    def top_colour(self) -> str:
        """The colour of the topmost object, which a model that draws from the top meets first."""
        return min(self.layout, key=lambda entry: entry[1][1])[0].split()[0]

    @property
    def graph(self) -> list[tuple[str, str, str]]:
        """One relation for each pair, along the axis on which they lie farther apart in the picture."""
        return [
            (
                first,
                "left of" if b.u - a.u >= abs(b.v - a.v) else "in front of" if a.v < b.v else "behind",
                second,
            )
            for (first, a), (second, b) in combinations(zip(self.names, self.solids), 2)
        ]

    def rays(self, per_pixel: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Screen points row by row, in batches that keep memory small."""
        (w, h), width, height = half_view(self.size), self.size[0] * per_pixel, self.size[1] * per_pixel
        for start in range(0, width * height, 2**15):
            row, column = np.divmod(np.arange(start, min(start + 2**15, width * height)), width)
            u, v = w * ((2 * column + 1) / width - 1), h * (1 - (2 * row + 1) / height)
            yield u.astype(np.float32), v.astype(np.float32)

    @cached_property
    def image(self) -> Image.Image:
        colours = (shade(self.solids, np.array(self.floor), u, v) for u, v in self.rays(per_pixel=2))
        pixels = np.concatenate([(255 * c.clip(0, 1)).round().astype(np.uint8) for c in colours])
        return Image.fromarray(pixels.reshape(2 * self.size[1], 2 * self.size[0], 3)).reduce(2)

    @cached_property
    def traced(self) -> list[np.ndarray]:
        """For each pixel: what it shows (0 the floor, i + 1 object i), and how far away that is."""
        parts = [trace(self.solids, u, v)[:2] for u, v in self.rays(per_pixel=1)]
        shown, distance = (np.concatenate(part).reshape(self.size[::-1]) for part in zip(*parts))
        return [shown.astype(np.uint8), distance]

    def control(self, kind: str) -> Image.Image:
        """Depth and masks come from the geometry; other kinds are extracted from the picture."""
        if kind not in ("depth", "seg"):
            return extract_control(self.image, kind)
        shown, distance = self.traced
        labels = np.array([0, *(SEG_LABELS.index(solid.shape) for solid in self.solids)], np.uint8)
        return Image.fromarray(stretch(-distance) if kind == "depth" else labels[shown])


def apart(a: Solid, b: Solid) -> bool:
    """True if neither hides the other and it is plain which one is on the left."""
    du, dv = abs(a.u - b.u), abs(a.v - b.v)
    return du > a.reach(RIGHT) + b.reach(RIGHT) or (du > 0.5 and dv > a.reach(UP) + b.reach(UP))


def scene(seed: int = 0, size: Size = (64, 64)) -> Scene:
    """Scene number `seed`: one to three objects, each of another colour."""
    check_number("seed", seed, 0, whole=True)
    size, rng = check_size(size, MAX_SCENE_PIXELS), np.random.default_rng(seed)
    floor = tuple(rng.uniform(0.62, 0.8) + rng.uniform(-0.03, 0.03, 3))
    objects = {}
    for colour in rng.permutation(list(COLOURS))[: rng.choice([1, 2, 3], p=[0.2, 0.45, 0.35])]:
        shape = str(rng.choice(list(SHAPES)))
        radius = rng.uniform(0.55, 0.8) * {"sphere": 1.0, "cube": 0.7, "cylinder": 0.8}[shape]
        objects[f"{colour} {shape}"] = Solid(shape, COLOURS[colour], radius, rng.uniform(0.3, 1.27), 0, 0)

    placed: dict[str, Solid] = {}
    for name, solid in objects.items():
        room = np.subtract(half_view(size), (solid.reach(RIGHT), solid.reach(UP))) - 0.1
        for u, v in rng.uniform(-room, room, (30, 2)).tolist():  # an object that finds no room is left out
            candidate = replace(solid, u=u, v=v)
            if all(apart(candidate, other) for other in placed.values()):
                placed[name] = candidate
                break
    names = sorted(placed, key=lambda name: placed[name].u)
    return Scene(size, tuple(placed[name] for name in names), tuple(names), floor)


@dataclass(frozen=True)
class SceneExample(Example):
    scene: Scene

    def control(self, kind: str) -> Image.Image:
        return self.scene.control(kind)

    def layout(self) -> Layout:
        return self.scene.layout

    def graph(self, rng: np.random.Generator | None = None) -> Graph:
        """With `rng`, a relation may be told from the other side."""
        return [
            (b, OPPOSITES[r], a) if rng and rng.random() < 0.5 else (a, r, b) for a, r, b in self.scene.graph
        ]


class Scenes(Dataset):
    """The built-in data set. A scene's class is its `top_colour`. Seeds below 1,000 are held out."""

    def __init__(self, count: int = 100_000) -> None:
        self.classes, self.seg_labels = CLASSES, len(SEG_LABELS)
        self.held_out, self.train = range(1000), range(1000, 1000 + count)
        self.fingerprint, self.skipped = f"scenes-{count}", []
        self.scene = lru_cache(maxsize=4096)(scene)  # a lesson's small set is rendered only once

    def vocabulary(self) -> tuple[list[str], int]:
        return [*COLOURS, *SHAPES], 6

    def things(self) -> tuple[list[str], list[str]]:
        return NAMES, list(OPPOSITES)

    def example(self, index: int, size: Size, rng: np.random.Generator | None = None) -> Example:
        found = self.scene(index, size)
        return SceneExample(found.image, CLASSES.index(found.top_colour), found.caption, found)

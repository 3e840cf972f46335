"""A small ray tracer: solids on a floor, one light, and an orthographic camera that looks down at them.

In the world, x runs right, y up and z away. On the screen, u runs right and v up. Points are (3, rays).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

TILT = np.radians(35)
RIGHT = np.array([1, 0, 0], np.float32)
UP = np.array([0, np.cos(TILT), np.sin(TILT)], np.float32)
AHEAD = np.cross(RIGHT, UP)
TO_LIGHT = np.array([-0.55, 0.75, -0.367], np.float32)  # a unit vector: up, left, and towards the camera
AMBIENT = 0.4

# Each solid is where all of its parts overlap. A part bounds the distance from the centre over some axes:
# over three it is a ball, over two a tube, over one a slab.
SHAPES = {"sphere": [[0, 1, 2]], "cube": [[0], [1], [2]], "cylinder": [[0, 2], [1]]}


@dataclass(frozen=True)
class Solid:
    shape: str
    rgb: tuple[float, float, float]
    radius: float  # half of its height
    turn: float  # about the vertical, in radians
    u: float  # where its centre appears on the screen
    v: float

    @property
    def axes(self) -> np.ndarray:
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        return np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]], np.float32)

    def reach(self, direction: np.ndarray) -> float:
        """How far it extends from its centre along a unit `direction`."""
        return self.radius * float(
            sum(np.linalg.norm((self.axes @ direction)[p]) for p in SHAPES[self.shape])
        )

    def local(self, points: np.ndarray) -> np.ndarray:
        """World points in the solid's own frame. It rests on the floor."""
        centre = np.array([self.u, self.radius, (self.v - self.radius * UP[1]) / UP[2]], np.float32)
        return self.axes @ (points - centre[:, None])

    def crossing(self, origins: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """How far along each line it is entered; infinite on a miss."""
        start, heading = self.local(origins), self.axes @ direction
        enter, leave = np.float32(-np.inf), np.float32(np.inf)
        for part in SHAPES[self.shape]:  # solve |start + t * heading| = radius over the part's axes
            o, d = start[part], heading[part]
            a = max(d @ d, 1e-12)
            middle = -(d @ o) / a
            gap = self.radius**2 - np.square(o + middle * d[:, None]).sum(0)
            half = np.sign(gap) * np.sqrt(np.abs(gap) / a)  # negative on a miss: it leaves before it enters
            enter, leave = np.maximum(enter, middle - half), np.minimum(leave, middle + half)
        return np.where(enter < leave, enter, np.inf)

    def normals(self, points: np.ndarray) -> np.ndarray:
        """A point of the surface lies on the part from whose centre it is farthest."""
        p = self.local(points)
        parts = np.stack([p * np.isin([0, 1, 2], part)[:, None] for part in SHAPES[self.shape]])
        outermost = np.square(parts).sum(1).argmax(0)
        return self.axes.T @ parts[outermost, :, np.arange(p.shape[1])].T / self.radius


def trace(solids: Sequence[Solid], u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each screen point: what it shows (0 the floor, i + 1 solid i), its distance, and where it is."""
    origins = RIGHT[:, None] * u + UP[:, None] * v
    distances = np.stack([-origins[1] / AHEAD[1], *(solid.crossing(origins, AHEAD) for solid in solids)])
    distance = distances.min(0)
    return distances.argmin(0), distance, origins + AHEAD[:, None] * distance


def shade(solids: Sequence[Solid], floor: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Colours (rays, 3) from 0 to 1: ambient light, matte shading, a highlight and hard shadows."""
    shown, _, points = trace(solids, u, v)
    facing, gloss, lit = np.full(len(u), TO_LIGHT[1]), np.zeros_like(u), np.ones(len(u), bool)
    halfway = (TO_LIGHT - AHEAD) / np.linalg.norm(TO_LIGHT - AHEAD)
    for i, solid in enumerate(solids, start=1):
        own = shown == i
        normals = solid.normals(points[:, own])
        facing[own], gloss[own] = (TO_LIGHT @ normals).clip(0), (halfway @ normals).clip(0) ** 40
        blocker = solid.crossing(points, TO_LIGHT)
        lit &= own | np.isinf(blocker) | (blocker < 0)
    colours = np.array([floor, *(solid.rgb for solid in solids)], np.float32)[shown]
    return colours * (AMBIENT + 0.7 * facing * lit)[:, None] + 0.35 * (gloss * lit)[:, None]

"""Paint that the program adds through the colour control, on and around a subject. Not in the paper.

The model must choose the background in the top left corner, before it has met the subject. Left to itself, it
floods that with the prompt's colour, and makes most garments grey. Choosing the colours first mends both.
"""

from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb
from dataclasses import replace
from itertools import cycle

import cv2
import numpy as np
from PIL import Image

from ..common.images import Size
from ..common.prompts import COLOUR_WORDS
from ..common.settings import Sampling
from ..controls.channels import Maps
from ..datasets.colour_names import LOOKS
from .guidance import PromptGuidance

Subject = tuple[str, str]  # a class and a colour; either may be ""
Backdrops = Sequence[tuple[tuple[int, int, int], float]]
# Each colour, and how much its brightness varies over the picture. Chosen by eye, for flowers.
LEAVES = [(rgb, 0.35) for rgb in [(50, 78, 35), (25, 42, 22), (70, 100, 45), (35, 55, 35), (18, 24, 16)]]
BACKDROPS = [*LEAVES, ((90, 140, 215), 0.1)]
BRIGHT = ("blue", "red", "green", "pink", "yellow", "purple", "grey", "orange")
SOBER = ("blue", "black", "brown", "grey", "green")
USUAL_COLOURS: dict[str, Sequence[str]] = {  # our own choice, not counted in the photos
    "daisy": ("white",),
    "dandelion": ("white", "yellow"),
    "roses": ("red", "pink", "yellow", "white"),
    "sunflowers": ("yellow",),
    "tulips": ("red", "yellow", "pink", "purple"),
    **dict.fromkeys(["Blouse", "Body", "Dress", "Hat", "Hoodie", "Longsleeve", "Polo"], BRIGHT),
    **dict.fromkeys(["Shirt", "Skirt", "T-Shirt", "Top", "Undershirt"], BRIGHT),
    **dict.fromkeys(["Blazer", "Outwear", "Pants", "Shoes", "Shorts"], SOBER),
}
EYES = {"sunflowers": (70, 40, 20, 255)}  # without its eye, a sunflower falls apart into a ragged bunch
OVAL = 0.7  # the share of the picture that a subject with no outline gets
FEW_LINES = 2.5  # in width + height. With more lines, a garment is not grey, and paint makes it garish
RIM = 0.25  # a dab stays this far in from the outline, as a share of the way to the middle


def colour_words(classes: Sequence[str]) -> list[str]:
    return [*COLOUR_WORDS, *(colour for name in classes for colour in USUAL_COLOURS.get(name, ()))]


def suited(settings: Sampling, classes: Sequence[str]) -> Sampling:
    """With no paint, unless all the classes are ours: leaves would not suit a dog."""
    if isinstance(settings, PromptGuidance) and not {*classes} <= USUAL_COLOURS.keys():
        return replace(settings, backdrop=0, dab=0)
    return settings


def enclosed(lines: np.ndarray) -> np.ndarray:
    """The pixels with a line above, below, left and right of them. Unlike a flood fill, it forgives gaps."""
    met = np.maximum.accumulate
    return met(lines, 0) & met(lines, 1) & met(lines[::-1], 0)[::-1] & met(lines[:, ::-1], 1)[:, ::-1]


def oval(size: Size, share: float) -> np.ndarray:
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in size))
    return x**2 + y**2 < 4 * share / np.pi


def widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def band(subject: np.ndarray, reach: float) -> np.ndarray:
    """From the RIM inwards. A `reach` under 1 leaves the middle, such as a daisy's eye, to the model."""
    depth = cv2.distanceTransform(np.pad(subject, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    return (depth > RIM * depth.max()) & (depth <= (RIM + (1 - RIM) * reach) * depth.max())


def blotches(size: Size, seed: int, choices: Backdrops) -> np.ndarray:
    """A background that is out of focus. A flat one would come out flat, or striped."""
    (colour, spread), rng = choices[seed % len(choices)], np.random.default_rng(seed)
    light = np.exp(spread * (rng.normal(size=(5, 5, 1)) + rng.normal(size=(5, 5, 3)) / 4))
    pixels = colour * cv2.resize(light, size, interpolation=cv2.INTER_CUBIC)
    return np.dstack([pixels.clip(0, 255), np.full(pixels.shape[:2], 255)])


def colour_for(subject: Subject, seed: int, unasked: bool) -> str:
    """The colour named. With none, and if `unasked`, one of the class's usual ones."""
    name, named = subject
    usual = USUAL_COLOURS.get(name, ()) if unasked else ()
    return named or (usual[seed % len(usual)] if usual else "")


def opaque(colour: str) -> np.ndarray:
    hue, saturation, value = LOOKS[colour]
    return 255 * np.array([*hsv_to_rgb(hue / 360, saturation, value), 1])


def painted(maps: Maps, size: Size, subject: Subject, seed: int, settings: PromptGuidance) -> Image.Image:
    """The colour map, with paint added on the subject and around it, where the user has put none."""
    page = np.array(maps.get("colour") or Image.new("RGBA", size))
    edges = np.asarray(maps.get("canny") or Image.new("L", size)) > 127
    lines, is_given, backdrop = widened(edges, 1), page[..., 3] > 0, settings.backdrop
    inside = enclosed(lines)
    is_closed = (inside & ~lines).any()
    # With neither an outline nor leaves to hold it, a colour floods.
    is_held = backdrop > 0 or (is_closed and edges.sum() < FEW_LINES * sum(size))
    colour = colour_for(subject, seed, unasked=is_held) if settings.dab else ""

    if is_closed:
        around = ~widened(inside, 2)
        if 0 < backdrop < 1 - around.mean():  # a close-up or a field, which a dab would flood too
            colour = ""
        elif backdrop and not is_given[around].any():
            page[around] = blotches(size, seed, BACKDROPS)[around]
    else:
        inside = oval(size, backdrop or OVAL)
        if colour and backdrop and not (edges | is_given).any():
            page[~inside] = blotches(size, seed, LEAVES)[~inside]
            page[oval(size, backdrop / 12)] = EYES.get(subject[0], 0)
    if colour and not is_given[inside].any():
        page[band(inside, settings.dab) & ~edges] = opaque(colour)
    return Image.fromarray(page)


def with_paint(
    maps: Sequence[Maps],
    settings: PromptGuidance,
    strengths: Mapping[str, float],
    kinds: Sequence[str],
    size: Size,
    subjects: Sequence[Subject],
    seeds: Sequence[int],
) -> tuple[Sequence[Maps], PromptGuidance, dict[str, float]]:
    """The first three, with our paint added. `maps` are for each picture, or once for all."""
    used, result = {kind: strength for kind, strength in strengths.items() if strength}, list[Maps]()
    if "colour" in kinds and (settings.backdrop or settings.dab):
        for own, subject, seed in zip(cycle(maps), subjects, seeds):
            given = {kind: own[kind] for kind in used}
            result.append(given | {"colour": painted(given, size, subject, seed, settings)})
    if not any(own["colour"].getbbox() for own in result):
        return maps, settings, used
    is_shared = all(own == result[0] for own in result)  # and so is encoded once
    settings = replace(settings, strength=settings.strength or 1)
    return result[:1] if is_shared else result, settings, {"colour": settings.strength} | used

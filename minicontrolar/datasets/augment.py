"""More photos from few: tilted, lit otherwise, or with the subject in another colour."""

import cv2
import numpy as np
from PIL import Image

from ..common.prompts import COLOUR_WORDS
from .base import Example
from .colour_names import LOOKS, main_colour

TILT = 14  # degrees at most. Beyond the corners, the photo is mirrored.


class Recoloured(Example):
    """Its prompt must name the colour, or the model would take purple sunflowers to be common."""


def varied(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    turn = cv2.getRotationMatrix2D(
        ((photo.width - 1) / 2, (photo.height - 1) / 2), rng.uniform(-TILT, TILT), 1
    )
    pixels = np.asarray(photo)
    if rng.random() < 0.6:
        pixels = cv2.warpAffine(
            pixels, turn, photo.size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
    gammas = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.035, 3))  # the exposure, and the white balance
    curves = 255 * np.linspace(0, 1, 256)[:, None, None] ** gammas
    return Image.fromarray(cv2.LUT(pixels, curves.round().astype(np.uint8)))


def coloured_like(hsv: np.ndarray, colour: str) -> np.ndarray:
    """How surely each pixel is a petal of `colour`, from 0 to 1."""
    hue, saturation, value = cv2.split(hsv)
    if colour == "white":
        pale = np.interp(saturation, [0.22, 0.38], [1, 0]) * np.interp(value, [0.35, 0.55], [0, 1])
        border = np.concatenate([pale[0], pale[-1], pale[:, 0], pale[:, -1]])
        return pale * (border.mean() < 0.2)  # or a sky or a wall would be repainted too
    near = np.interp(abs(hue_offset(hue, colour)), [28, 42], [1, 0])
    no_leaf = np.interp(hue, [64, 78, 200, 230], [1, 0, 0, 1])
    return near * no_leaf * np.interp(saturation, [0.1, 0.27], [0, 1]) * np.interp(value, [0.1, 0.3], [0, 1])


def hue_offset(hue: np.ndarray, colour: str) -> np.ndarray:
    return (hue - LOOKS[colour][0] + 180) % 360 - 180


def recoloured(photo: Image.Image, old: str, new: str) -> Image.Image:
    """Repaint the pixels whose colour is near `old`, keeping their light and shade."""
    pixels = np.asarray(photo, np.float32) / 255
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    weight = cv2.GaussianBlur(coloured_like(hsv, old).astype(np.float32), (3, 3), 0) + 1e-6

    def relative(channel: np.ndarray) -> np.ndarray:
        return channel / max(1e-3, np.average(channel, weights=weight))

    wanted, boldness, brightness = LOOKS[new]
    light = relative(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) ** 0.6
    if old == "white":  # its own hue and saturation are noise, so its shade stands in for them
        tint, depth = 12 * (light - 1), 2 - light
    else:
        tint, depth = 0.3 * hue_offset(hsv[..., 0], old), relative(hsv[..., 1]) ** 0.5
    painted = cv2.merge([(wanted + tint) % 360, boldness * depth, brightness * light])
    painted = cv2.cvtColor(painted.clip(0, np.array([360, 1, 1], np.float32)), cv2.COLOR_HSV2RGB)
    blend = pixels + weight[..., None] * (painted - pixels)
    return Image.fromarray((255 * blend).clip(0, 255).astype(np.uint8))


def augmented(example: Example, rng: np.random.Generator, recolour: float) -> Example:
    """`recolour` is the share of photos to repaint."""
    photo = varied(example.image, rng)
    if rng.random() < recolour and (old := main_colour(photo)):
        new = str(rng.choice([name for name in COLOUR_WORDS if name != old]))
        if main_colour(repainted := recoloured(photo, old, new)) == new:
            return Recoloured(repainted, example.label, example.caption)
    return Example(photo, example.label, example.caption)

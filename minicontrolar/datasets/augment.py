"""More photos from few: tilted, lit otherwise, or with the subject in another colour."""

import cv2
import numpy as np
from PIL import Image

from .base import Example
from .colour_names import main_colour

TILT = 14  # degrees at most. Beyond the corners, the photo is mirrored.
# Each colour's hue in degrees, and the saturation and the brightness of a petal that has it.
LOOKS = {
    "red": (358, 0.88, 0.72),
    "orange": (26, 0.85, 0.88),
    "yellow": (51, 0.85, 0.86),
    "pink": (332, 0.5, 0.86),
    "purple": (282, 0.58, 0.68),
    "white": (50, 0.07, 0.84),
}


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


def recoloured(photo: Image.Image, old: str, new: str) -> Image.Image:
    """Repaint the pixels whose hue is near that of `old`, keeping their light and shade."""
    pixels = np.asarray(photo, np.float32) / 255
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    offset = (hue - LOOKS[old][0] + 180) % 360 - 180
    weight = np.interp(abs(offset), [28, 42], [1, 0]) * np.interp(
        hue, [64, 78, 200, 230], [1, 0, 0, 1]
    )  # no leaves
    weight *= np.interp(saturation, [0.1, 0.27], [0, 1]) * np.interp(value, [0.1, 0.3], [0, 1])
    weight = cv2.GaussianBlur(weight.astype(np.float32), (3, 3), 0) + 1e-6

    def relative(channel: np.ndarray) -> np.ndarray:
        return channel / max(1e-3, np.average(channel, weights=weight))

    wanted, boldness, brightness = LOOKS[new]
    light = relative(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) ** 0.6
    painted = [(wanted + 0.3 * offset) % 360, boldness * relative(saturation) ** 0.5, brightness * light]
    painted_rgb = cv2.cvtColor(
        cv2.merge(painted).clip(0, np.array([360, 1, 1], np.float32)), cv2.COLOR_HSV2RGB
    )
    return Image.fromarray(
        (255 * (pixels + weight[..., None] * (painted_rgb - pixels))).clip(0, 255).astype(np.uint8)
    )


def augmented(example: Example, rng: np.random.Generator, recolour: float) -> Example:
    """`recolour` is the share of photos to repaint. A white subject has no hue to find it by."""
    photo = varied(example.image, rng)
    if rng.random() < recolour and (old := main_colour(photo)) not in ("", "white"):
        new = str(rng.choice([name for name in LOOKS if name != old]))
        if main_colour(repainted := recoloured(photo, old, new)) == new:
            return Recoloured(repainted, example.label, example.caption)
    return Example(photo, example.label, example.caption)

"""Colour words: how each looks, and a rule that names a flower's colour, so that prompts can learn them."""

import cv2
import numpy as np
from PIL import Image

# Each colour's hue in degrees, and the saturation and the brightness of a petal or a cloth that has it.
LOOKS = {
    "red": (358, 0.88, 0.72),
    "orange": (26, 0.85, 0.88),
    "yellow": (51, 0.85, 0.86),
    "pink": (332, 0.5, 0.86),
    "purple": (282, 0.58, 0.68),
    "white": (50, 0.07, 0.84),
    "blue": (218, 0.65, 0.62),
    "green": (140, 0.55, 0.48),
    "brown": (25, 0.55, 0.42),
    "grey": (240, 0.03, 0.52),
    "black": (240, 0.1, 0.14),
}
SIDE = 48
CENTRE = np.outer(np.hanning(SIDE), np.hanning(SIDE))  # the subject is usually in the middle


def colour_masks(photo: Image.Image) -> dict[str, np.ndarray]:
    """No green, blue or black: behind a flower, those are leaves, sky and shade."""
    small = np.asarray(photo.resize((SIDE, SIDE), Image.Resampling.BOX), np.float32) / 255
    hue, saturation, value = cv2.split(cv2.cvtColor(small, cv2.COLOR_RGB2HSV))
    tinted, strong, bright = (saturation > 0.2) & (value > 0.4), saturation > 0.55, value > 0.65
    reddish = tinted & ((hue >= 348) | (hue < 14))
    return {
        "red": reddish & strong,
        "orange": (hue >= 14) & (hue < 38) & strong & bright,
        "yellow": (hue >= 38) & (hue < 64) & strong & bright,
        "pink": (tinted & (hue >= 312) & (hue < 348)) | (reddish & ~strong & bright),
        "purple": tinted & (hue >= 250) & (hue < 312),
        "white": 0.7 * ((saturation < 0.15) & (value > 0.7)),  # it counts less, as a pale sky is white too
    }


def main_colour(photo: Image.Image) -> str:
    """One of `COLOUR_WORDS`, or "" if none covers much or none has a majority."""
    shares = {name: np.average(mask, weights=CENTRE) for name, mask in colour_masks(photo).items()}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > max(0.06, 0.55 * sum(shares.values())) else ""

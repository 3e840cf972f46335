"""Control maps: extracted from a photo, or read from a file. All are 8-bit grey Pillow images."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from .errors import InputError, look_up
from .images import DEEP_MODES, Picture, Size, check_size, flatten, open_image, read_image, resize
from .lines import read_lines, read_shaded_lines

UNLABELLED = 255
RAMP_SQUARE = 4  # pixels: one token of the bundled models


def canny(photo: Image.Image) -> Image.Image:
    """The paper's settings: thresholds 100 and 200 on the colour picture, with no blur."""
    return Image.fromarray(cv2.Canny(np.asarray(photo), 100, 200))


def blurred(photo: Image.Image, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(np.asarray(photo, np.float32), (0, 0), sigma)


def soft_edges(photo: Image.Image) -> Image.Image:
    """The slope of the blurred picture, in its steepest channel: a classical stand-in for the HED network."""
    smooth = blurred(photo, 0.8)
    slope = cv2.magnitude(*(cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    return saturate(slope.max(2) / 60)


def line_art(photo: Image.Image) -> Image.Image:
    """Where a channel is darker than its surroundings: a classical stand-in for the lineart network."""
    return saturate(((blurred(photo, 1.2) - blurred(photo, 0.5)).max(2) - 2) / 25)


def saturate(values: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * np.tanh(values.clip(0))).round().astype(np.uint8))


def ramp(size: Size) -> Image.Image:
    """Appendix A.2: squares that fall from 255 on the left to 0 on the right. It tells only the size."""
    squares = np.linspace(255, 0, -(-size[0] // RAMP_SQUARE)).round().astype(np.uint8)
    return Image.fromarray(np.tile(squares.repeat(RAMP_SQUARE)[: size[0]], (size[1], 1)))


def outlines(photo: Image.Image, blur: float) -> Image.Image:
    """Only the long, strong edges: about what a person would draw."""
    edges = np.asarray(canny(Image.fromarray(cv2.GaussianBlur(np.asarray(photo), (0, 0), blur))))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(edges)
    return Image.fromarray(edges * (stats[:, cv2.CC_STAT_AREA] >= 12)[pieces.astype(int)])


def stretch(values: np.ndarray) -> np.ndarray:
    """Depth is relative, so the farthest point becomes 0 and the nearest 255, whatever the unit."""
    low, high = values.min(), values.max()
    return ((values - low) * (255 / (high - low) if high > low else 0)).round().astype(np.uint8)


def read_depth(image: Image.Image, size: Size) -> Image.Image:
    if image.mode not in DEEP_MODES:
        image = flatten(image, "black")
        if (np.ptp(np.asarray(image), axis=2) > 32).mean() > 0.01:
            raise InputError("This depth map is in colour, so near and far are unclear. Save it in grey.")
        image = image.getchannel("G")
    values = np.asarray(image, dtype=np.float32)
    known = np.isfinite(values)
    values = np.where(known, values, values[known].min() if known.any() else 0)
    return Image.fromarray(
        stretch(np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR)))
    )


def read_labels(image: Image.Image, size: Size) -> Image.Image:
    values = np.atleast_3d(np.asarray(image))  # a palette file gives its indices, not its colours
    if image.mode in ("LA", "RGBA"):
        values = np.where(values[..., -1:] == 0, UNLABELLED, values[..., :-1])
    if (values != values[..., :1]).any():
        raise InputError(
            "This mask is in colour, so its labels are unclear. Save it as a grey or palette PNG."
        )
    labels = values[..., 0].astype(np.uint8)
    if (labels != values[..., 0]).any():
        raise InputError("A mask's labels must be whole numbers from 0 to 255. Renumber them.")
    return Image.fromarray(labels).resize(size, Image.Resampling.NEAREST)  # a blend would invent labels


def read_ramp(image: Image.Image, size: Size) -> Image.Image:
    grey = flatten(image, "black").convert("L")
    return ramp(size) if grey.tobytes() == ramp(grey.size).tobytes() else resize(grey, size)


@dataclass(frozen=True)
class Kind:
    read: Callable[[Image.Image, Size], Image.Image]
    extract: Callable[[Image.Image], Image.Image] | None = None


KINDS = {
    "canny": Kind(read_lines, canny),
    "softedge": Kind(read_shaded_lines, soft_edges),
    "lineart": Kind(read_shaded_lines, line_art),
    "depth": Kind(read_depth),
    "seg": Kind(read_labels),
    "ramp": Kind(read_ramp, lambda photo: ramp(photo.size)),
}


@dataclass(frozen=True)
class Origin:
    """The photo behind an extracted map. Shrunken edges are a poor copy of the shrunken photo's edges."""

    photo: Image.Image
    kind: str
    pixels: bytes  # the map as it was made, to tell whether someone has edited it since


def extract_control(
    photo: Picture, kind: str = "canny", size: Size | None = None, model: str = ""
) -> Image.Image:
    """A photo's control map, at `size` or else at the photo's own. Depth needs a `transformers` `model`."""
    extract = look_up(KINDS, kind, "control kind").extract
    if extract is None and not (kind == "depth" and model):
        other = ", or name a depth model (--depth-model, or model= in Python)" * (kind == "depth")
        raise InputError(f"No filter finds a photo's {kind} map. Give a ready-made map{other}.")
    size = None if size is None else check_size(size)
    image = read_image(photo)
    if extract is None:
        from .pretrained import nearness  # only this needs torch

        return read_depth(nearness(image, model), size or image.size)
    control = extract(resize(image, size or image.size))
    control.info["origin"] = Origin(image, kind, control.tobytes())  # type: ignore[assignment]
    return control


def read_control(source: Picture, kind: str = "canny", size: Size | None = None) -> Image.Image:
    """A ready-made map as the model will see it, at `size` or else at its own."""
    read = look_up(KINDS, kind, "control kind").read
    size = None if size is None else check_size(size)
    image = open_image(source)
    origin = image.info.get("origin")
    if isinstance(origin, Origin) and (origin.kind, origin.pixels) == (kind, image.tobytes()):
        return image if size in (None, image.size) else extract_control(origin.photo, kind, size)
    return read(image, size or image.size)


def visible(control: Image.Image, kind: str) -> Image.Image:
    """A map to look at. A mask's labels are small numbers, which would all look black."""
    return control.point(lambda label: label * 83 % 256) if kind == "seg" else control

"""The kinds of control, and the two ways to get a map: from a photo, or ready-made."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from ..common.errors import InputError, look_up
from ..common.images import Picture, Size, check_size, flatten, open_image, read_image, resize
from .filters import canny, coarse_colours, line_art, ramp, soft_edges
from .lines import read_lines, read_shaded_lines
from .palettes import coloured
from .readers import read_colours, read_depth, read_labels, read_ramp


@dataclass(frozen=True)
class Kind:
    read: Callable[[Image.Image, Size], Image.Image]
    extract: Callable[[Image.Image], Image.Image] | None
    score: str  # how metrics/following.py compares two maps
    channels: int = 1


KINDS = {
    "canny": Kind(read_lines, canny, "f1"),
    "softedge": Kind(read_shaded_lines, soft_edges, "ssim"),
    "lineart": Kind(read_shaded_lines, line_art, "ssim"),
    "depth": Kind(read_depth, None, "rmse"),
    "seg": Kind(read_labels, None, "miou"),
    "ramp": Kind(read_ramp, lambda photo: ramp(photo.size), ""),
    "colour": Kind(read_colours, coarse_colours, "rmse", channels=4),
}
LINE_KINDS = ("canny", "softedge", "lineart")
SPELLINGS = {"color": "colour", "hed": "softedge"}  # the second is the authors' name


def spelled(kind: str) -> str:
    return SPELLINGS.get(kind, kind)


@dataclass(frozen=True)
class Origin:
    """The photo behind an extracted map. Shrunken edges are a poor copy of the shrunken photo's edges."""

    photo: Image.Image
    kind: str
    pixels: bytes  # the map as it was made, to tell whether someone has edited it since


def extract_control(
    photo: Picture, kind: str = "canny", size: Size | None = None, model: str = "", device: str | None = None
) -> Image.Image:
    """A photo's control map, at `size` or else at the photo's own. Depth needs a `transformers` `model`."""
    kind = spelled(kind)
    extract = look_up(KINDS, kind, "control kind").extract
    if extract is None and not (kind == "depth" and model):
        other = ", or name a depth model (--depth-model, or model= in Python)" * (kind == "depth")
        raise InputError(f"No filter finds a photo's {kind} map. Give a ready-made map{other}.")
    size = None if size is None else check_size(size)
    image = read_image(photo)
    if extract is None:
        from ..common.pretrained import nearness  # only this needs torch

        return read_depth(nearness(image, model, device), size or image.size)
    control = extract(resize(image, size or image.size))
    control.info["origin"] = Origin(image, kind, control.tobytes())  # type: ignore[assignment]
    return control


def read_control(source: Picture, kind: str = "canny", size: Size | None = None) -> Image.Image:
    """A ready-made map as the model will see it, at `size` or else at its own."""
    kind = spelled(kind)
    read = look_up(KINDS, kind, "control kind").read
    size = None if size is None else check_size(size)
    image = open_image(source)
    origin = image.info.get("origin")
    if isinstance(origin, Origin) and (origin.kind, origin.pixels) == (kind, image.tobytes()):
        return image if size in (None, image.size) else extract_control(origin.photo, kind, size)
    return read(image, size or image.size)


def visible(control: Image.Image, kind: str) -> Image.Image:
    """A map to look at. A mask's labels are small numbers, which would all look black."""
    if control.mode == "RGBA":
        return flatten(control, "lightgrey")
    return coloured(control) if kind == "seg" else control

"""Pictures in and out: any common file becomes upright sRGB, and any picture can be saved or tiled."""

import io
import os
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageDraw, ImageFont, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from .errors import InputError, check_number, look_up
from .files import write_atomically

register_heif_opener()  # what iPhones save

Picture = str | os.PathLike[str] | Image.Image
Size = tuple[int, int]  # width, height

MAX_PIXELS = 80_000_000
MAX_OUTPUT_PIXELS = 512 * 512
MAX_OUTPUT_SIDE = 2048
MAX_IMAGES = 1000
READ_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM")
WRITE_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".webp": "WEBP",
    ".tif": "TIFF",
    ".bmp": "BMP",
}
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")  # grey with more than 8 bits


def check_size(size: Any, max_pixels: int = MAX_PIXELS) -> Size:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise InputError(f"A size is (width, height) in pixels, such as (96, 64), not {size!r}.")
    check_number("The size's width", size[0], 1, whole=True)
    check_number("The size's height", size[1], 1, whole=True)
    width, height = int(size[0]), int(size[1])
    if width * height > max_pixels:
        raise InputError(f"The size {width}x{height} is too large: the limit is {max_pixels:,} pixels.")
    return width, height


def check_output_size(size: object) -> Size:
    width, height = check_size(size, MAX_OUTPUT_PIXELS)
    check_number("The size's longer side", max(width, height), 1, MAX_OUTPUT_SIDE)
    return width, height


def check_sides(sides: tuple[int, int]) -> None:
    check_number("The shortest side", sides[0], 1, MAX_OUTPUT_SIDE, whole=True)
    check_number("The longest side", sides[1], sides[0], MAX_OUTPUT_SIDE, whole=True)


def check_picture_count(count: int) -> None:
    check_number("The number of pictures", count, 1, MAX_IMAGES, whole=True)


def open_image(source: Picture | io.BytesIO, at_least: int | None = None) -> Image.Image:
    """Decode a picture and turn it upright, keeping its mode. `at_least` lets a large JPEG decode small."""
    if not isinstance(source, str | os.PathLike | Image.Image | io.BytesIO):
        raise InputError(f"A picture is a path or a Pillow image, not a {type(source).__name__}.")
    on_disk = isinstance(source, str | os.PathLike)
    name = repr(os.fspath(source)) if on_disk else getattr(source, "name", "The picture")  # type: ignore[arg-type]
    too_large = f"{name} is too large: the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down."

    def decode(image: Image.Image) -> Image.Image:
        if image.width * image.height > MAX_PIXELS:  # known from the header, before any decoding
            raise InputError(too_large)
        if 0 in image.size:
            raise InputError(f"{name} has no pixels.")
        if at_least:
            image.draft(None, (at_least, at_least))
        return ImageOps.exif_transpose(image)

    try:
        if isinstance(source, Image.Image):
            return decode(source)
        with (
            warnings.catch_warnings(action="ignore"),  # Pillow warns of what we refuse or do not use
            Image.open(
                source if isinstance(source, io.BytesIO) else Path(source).expanduser(), formats=READ_FORMATS
            ) as image,
        ):
            return decode(image)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"{name} cannot be opened: {error.strerror}. Name a readable picture file."
        ) from None
    except UnidentifiedImageError:
        formats = ", ".join(READ_FORMATS)
        raise InputError(f"{name} is not a picture, or is damaged. Save it as one of: {formats}.") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # each decoder has its own
        raise InputError(f"{name} is cut off or damaged ({error}). Copy or save it again.") from None


def is_picture(path: Path) -> bool:
    """By its first bytes."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # each decoder has its own errors
        if path.is_file():
            Image.open(path, formats=READ_FORMATS).close()
            return True
    return False


def to_rgba(image: Image.Image) -> Image.Image:
    """8-bit sRGB with alpha, from any mode and colour profile."""
    profile = image.info.get("icc_profile")
    if image.mode in DEEP_MODES:  # Pillow's own conversion clips at 255, which turns these white
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        top = values.max()
        white = 65535 if image.mode.startswith("I;16") or top > 255 else 255 if top > 1 else 1
        grey = (values * (255 / white)).round().clip(0, 255)
        alpha = 255 * (values != image.info.get("transparency", np.nan))
        image = Image.fromarray(np.dstack([grey, alpha]).astype(np.uint8))
    rgba = image.convert("RGB").convert("RGBA") if image.mode == "LAB" else image.convert("RGBA")
    if profile and image.mode != "LAB":
        source = image if image.mode == "CMYK" else rgba
        with suppress(ImageCms.PyCMSError):  # viewers also ignore a profile that does not fit
            srgb = ImageCms.createProfile("sRGB")
            rgba = ImageCms.profileToProfile(source, io.BytesIO(profile), srgb, outputMode="RGBA") or rgba
        if image.mode == "CMYK":
            rgba.putalpha(255)
    return rgba


def flatten(image: Image.Image, background: str | tuple[int, ...] = "white") -> Image.Image:
    """Plain RGB, with transparent parts laid on `background`."""
    if image.mode == "RGB" and not {"icc_profile", "transparency"} & image.info.keys():
        return image
    rgba, flat = to_rgba(image), Image.new("RGB", image.size, background)
    flat.paste(rgba, mask=rgba)
    return flat


def read_image(source: Picture) -> Image.Image:
    """The picture as a viewer shows it: upright, in sRGB, with transparency on white."""
    return flatten(open_image(source))


def resize(
    image: Image.Image, size: Size, box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    """The one filter for photos. Edges depend on it, so training and generation must share it."""
    return image.resize(size, Image.Resampling.BICUBIC, box)


def enlarge(image: Image.Image, factor: int) -> Image.Image:
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)


def sheet(rows: Sequence[Sequence[Image.Image]], gap: int = 2) -> Image.Image:
    """Rows of pictures on one white page."""
    width = max(sum(image.width + gap for image in row) for row in rows) - gap
    heights = [max(image.height for image in row) + gap for row in rows]
    page = Image.new("RGB", (width, sum(heights) - gap), "white")
    for r, row in enumerate(rows):
        left = 0
        for image in row:
            page.paste(image, (left, sum(heights[:r])))
            left += image.width + gap
    return page


def labelled(rows: Mapping[str, Sequence[Image.Image]], zoom: int = 2) -> Image.Image:
    """A sheet with each row's name beside it."""
    lines, font = [], ImageFont.load_default(15)
    for name, row in rows.items():
        label = Image.new("RGB", (130, zoom * row[0].height), "white")
        text = textwrap.fill(name, 15)
        ImageDraw.Draw(label).multiline_text(
            (122, label.height / 2), text, "black", font, "rm", align="right"
        )
        lines.append([label, *(enlarge(image, zoom) for image in row)])
    return sheet(lines, gap=4)


def format_for(path: Path) -> str:
    return look_up(WRITE_FORMATS, path.suffix.lower(), "picture extension")


def save_image(image: Image.Image, path: Path) -> None:
    data = io.BytesIO()
    image.save(data, format_for(path), quality=95)
    write_atomically(path, data.getvalue())

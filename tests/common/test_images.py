import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import minicontrolar as mc

PHOTO = mc.scene(4, (48, 32)).image


def distance(a, b):
    return np.abs(np.asarray(a, dtype=float) - np.asarray(b)).mean()


@pytest.mark.parametrize("extension", ["png", "jpg", "webp", "avif", "heic", "tif", "bmp", "ppm", "gif"])
def test_common_formats(extension, tmp_path):
    PHOTO.save(tmp_path / f"a.{extension}", **{} if extension == "tif" else {"quality": 95})
    image = mc.read_image(tmp_path / f"a.{extension}")
    assert image.mode == "RGB" and distance(image, PHOTO) < 5


@pytest.mark.parametrize("extension", ["png", "jpg", "webp", "tif"])
def test_a_photo_is_turned_upright_once(extension, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PHOTO.rotate(90, expand=True).save(tmp_path / f"a.{extension}", exif=exif)
    assert distance(mc.read_image(mc.read_image(tmp_path / f"a.{extension}")), PHOTO) < 8


def test_sixteen_bits_are_scaled_and_transparency_is_white():
    assert mc.read_image(Image.fromarray(np.uint16([[100 * 257]]))).getpixel((0, 0)) == (100, 100, 100)
    assert mc.read_image(Image.new("RGBA", (1, 1), (9, 9, 9, 0))).getpixel((0, 0)) == (255, 255, 255)


def test_a_colour_profile_is_applied_once_and_a_broken_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    for profile, wanted in ((swapped, (0, 0, 255)), (b"nonsense", (255, 0, 0))):
        Image.new("RGB", (2, 2), "red").save(tmp_path / "a.png", icc_profile=profile)
        assert mc.read_image(mc.read_image(tmp_path / "a.png")).getpixel((0, 0)) == pytest.approx(
            wanted, abs=2
        )


@pytest.mark.parametrize("side", [9000, 10_000, 60_000])
def test_an_oversized_file_is_refused_from_its_header(side, tmp_path, recwarn):
    PHOTO.save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(mc.InputError, match="80 megapixels"):
        mc.read_image(tmp_path / "a.png")
    assert not recwarn


@pytest.mark.parametrize("extension", ["png", "jpg", "webp", "tif", "gif", "avif", "heic", "bmp"])
@given(share=st.floats(0, 0.9))
def test_a_cut_off_file_is_named(extension, tmp_path_factory, share):
    path = tmp_path_factory.mktemp("cut") / f"cut.{extension}"
    PHOTO.save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(mc.InputError, match=f"cut.{extension}.*damaged"):
        mc.read_image(path)


def test_other_mistakes(tmp_path):
    for source, cause in (
        (tmp_path / "a.png", "does not exist"),
        (tmp_path, "cannot be opened"),
        (3, "a path"),
    ):
        with pytest.raises(mc.InputError, match=cause):
            mc.read_image(source)


def test_every_real_format_loads(real_data):
    paths = [path for path in (real_data / "formats").glob("*/*") if path.name != "LICENSE"]
    assert len(paths) > 100
    for path in paths:
        assert mc.read_image(path).mode == "RGB"
        assert mc.read_control(path, "canny", (24, 16)).size == (24, 16)


def test_real_files_of_one_picture_agree(real_data):
    formats = real_data / "formats"
    for path in formats.glob("exif/*.jpg"):
        assert distance(mc.read_image(path), mc.read_image(formats / "exif/Landscape_1.jpg")) < 5, path
    for name in ["ppm", "bmp", "tif", "avif", "jpg", "gif", "webp", "Lab.tif"]:
        assert (
            distance(
                mc.read_image(formats / f"pillow/hopper.{name}"), mc.read_image(formats / "pillow/hopper.png")
            )
            < 12
        ), name

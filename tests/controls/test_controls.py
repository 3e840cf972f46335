import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

import minicontrolar as mc
from minicontrolar.course import example_photo

sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


def drawing(side=64, pen=1, ink="white", paper="black", mode="RGB"):
    page, s = Image.new(mode, (side, side), paper), side / 64
    ImageDraw.Draw(page).ellipse([12 * s, 8 * s, 50 * s, 40 * s], outline=ink, width=pen)
    ImageDraw.Draw(page).line([31 * s, 40 * s - pen / 2, 36 * s, 60 * s], ink, pen)
    return page


def assert_same_lines(got, wanted, reach=2):
    got, wanted = np.asarray(got), np.asarray(wanted.convert("L"))
    assert set(np.unique(got)) == {0, 255}
    for a, b in ((got, wanted), (wanted, got)):
        assert cv2.dilate(b, np.ones((2 * reach + 1,) * 2, np.uint8))[a > 0].all()
    assert cv2.connectedComponents(got)[0] <= cv2.connectedComponents(wanted)[0], "the lines are broken"
    assert got.sum() < 1.3 * wanted.sum(), "the lines are thick"


@pytest.mark.parametrize(
    "ink, paper",
    [
        ("white", "black"),
        ("black", "white"),
        ("yellow", "white"),
        ("#aaa", "white"),
        ("black", "#666"),
        ("white", "navy"),
        ("blue", "ivory"),
        ("red", "black"),
        ("black", (0, 0, 0, 0)),
        ("white", (0, 0, 0, 0)),
        ("red", (255, 255, 255, 0)),
    ],
)
def test_any_pen_on_any_paper(ink, paper):
    assert np.array_equal(mc.read_control(drawing(ink=ink, paper=paper, mode="RGBA")), drawing(mode="L"))


@pytest.mark.parametrize("side, pen", [(1024, 1), (1024, 20), (300, 6), (64, 3), (3000, 2)])
def test_any_pen_width_becomes_a_thin_unbroken_line(side, pen):
    assert_same_lines(mc.read_control(drawing(side, pen, "black", "white"), "canny", (64, 64)), drawing())


def test_a_small_drawing_is_enlarged_to_thin_lines():
    assert_same_lines(mc.read_control(drawing(), "canny", (128, 128)), drawing(128))


@pytest.mark.parametrize("pen", [0, 3])
def test_a_photo_of_unevenly_lit_paper(pen):
    page = np.asarray(drawing(512, pen, 70, 255, "L") if pen else Image.new("L", (512, 512), 255))
    noise, file = np.random.default_rng(0).normal(0, 3, page.shape), io.BytesIO()
    Image.fromarray(np.uint8(page * np.linspace(0.4, 0.85, 512) + noise)).save(file, "JPEG")
    lines = mc.read_control(Image.open(file), "canny", (64, 64))
    if pen:
        assert_same_lines(lines, drawing())
    else:
        assert not np.any(lines)


def test_a_filled_shape_becomes_its_outline():
    filled, outline = Image.new("L", (256, 256), 255), Image.new("L", (64, 64))
    ImageDraw.Draw(filled).ellipse([48, 48, 208, 208], 0)
    ImageDraw.Draw(outline).ellipse([12, 12, 52, 52], outline=255)
    assert_same_lines(mc.read_control(filled, "canny", (64, 64)), outline)


@pytest.mark.parametrize("colour", ["white", "black", "grey", (0, 0, 0, 0)])
def test_a_blank_page_has_no_lines(colour):
    assert not np.any(mc.read_control(Image.new("RGBA", (40, 30), colour), "canny", (20, 20)))


@given(size=st.tuples(st.integers(32, 200), st.integers(32, 200)))
def test_a_saved_edge_map_is_read_unchanged(size):
    edges = Image.fromarray(np.asarray(mc.extract_control(example_photo(), "canny", size)))
    assert np.array_equal(mc.read_control(edges), edges)
    assert np.array_equal(mc.read_control(ImageOps.invert(edges)), edges)


def test_extracted_edges_are_found_again_at_a_new_size_unless_edited():
    edges = mc.extract_control(example_photo(), "canny")
    assert edges.size == example_photo().size
    assert np.array_equal(
        mc.read_control(edges, "canny", (96, 64)), mc.extract_control(example_photo(), "canny", (96, 64))
    )
    edges.paste(0, (0, 0, edges.width // 2, edges.height))
    assert not np.asarray(mc.read_control(edges, "canny", (96, 64)))[:, :46].any()


@given(size=sizes, original=sizes, kind=st.sampled_from(["canny", "depth", "seg"]))
def test_any_size_of_any_kind(size, original, kind):
    source = Image.fromarray(np.random.default_rng(0).choice(np.uint8([0, 3, 255]), original[::-1]))
    control = mc.read_control(source, kind, size)
    assert (control.mode, control.size) == ("L", size)
    assert kind == "depth" or set(np.unique(control)) <= {0, 3, 255}


def test_depth_is_the_same_in_any_unit():
    depth = np.asarray(mc.scene(1).control("depth"))
    for saved in (
        depth,
        depth.astype(np.uint16) * 257,
        depth.astype(np.uint16) * 9 + 500,
        np.float32(depth) / 7,
    ):
        assert np.array_equal(mc.read_control(Image.fromarray(saved), "depth"), depth)


@pytest.mark.parametrize("kind", ["depth", "seg"])
def test_a_map_in_colour_is_ambiguous(kind):
    with pytest.raises(mc.InputError, match="in colour"):
        mc.read_control(mc.scene(0).image, kind)


@pytest.mark.parametrize(
    "name, clean, kind",
    [
        ("sketch.png", "sketch.png", "canny"),
        ("sketch_dark_on_white.png", "sketch.png", "canny"),
        ("sketch_black_on_transparent.png", "sketch.png", "canny"),
        ("depth_16bit.png", "depth.png", "depth"),
        ("mask_palette.png", "mask.png", "seg"),
        ("mask_with_255.png", "mask_with_255.png", "seg"),
    ],
)
def test_real_maps(real_data, name, clean, kind):
    path, clean = real_data / "inputs" / name, real_data / "inputs" / clean
    assert np.array_equal(mc.read_control(path, kind), Image.open(clean))
    assert np.array_equal(mc.read_control(path, kind, (50, 37)), mc.read_control(clean, kind, (50, 37)))


@pytest.mark.parametrize("name", ["sketch_on_grey_paper.jpg", "sketch_1024_hairline.png"])
def test_real_large_sketches(real_data, name):
    assert_same_lines(
        mc.read_control(real_data / "inputs" / name, "canny", (64, 64)),
        Image.open(real_data / "inputs/sketch.png"),
    )


@pytest.mark.parametrize("kind", ["softedge", "lineart"])
def test_shaded_maps_survive_saving_inverting_and_shrinking(kind, tmp_path):
    for photo in (mc.scene(3, (96, 64)).image, example_photo().resize((96, 64))):
        wanted = mc.extract_control(photo, kind)
        wanted.convert("RGB").save(tmp_path / "map.png")
        assert len(np.unique(wanted)) > 50 and np.array_equal(
            mc.read_control(tmp_path / "map.png", kind), wanted
        )
        on_white = Image.fromarray(255 - np.asarray(wanted))
        assert np.abs(np.asarray(mc.read_control(on_white, kind), int) - wanted).mean() < 8
    page = Image.new("L", (1000, 1000), 200)
    page.paste(30, (100, 505, 900, 507))
    small = np.asarray(mc.read_control(page, kind, (50, 50)))
    assert small[25, 25] > 150 and not small[:20].any()
    assert not np.asarray(mc.extract_control(Image.new("RGB", (9, 9), "teal"), kind)).any()

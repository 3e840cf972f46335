"""The sketchpad, with strokes sent as the browser sends them."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import minicontrolar as mc
from minicontrolar.course.sketch.drawing import Drawing, Stroke
from minicontrolar.metrics.judge import read_scene

SQUARE = [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7], [0.3, 0.3]]
points = st.lists(st.tuples(*2 * [st.floats(-0.5, 1.5)]), min_size=1, max_size=4)


def cleared(model):
    pad = mc.sketchpad(model)
    pad.buttons["Clear"].click()
    return pad


def stroke(pad, points):
    pad.canvas._handle_custom_msg({"points": points}, [])


def upload(pad, name, content):
    pad.upload._handle_custom_msg({"name": name}, [memoryview(content)])


def test_draw_undo_new_seed_and_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pad = cleared("clothes")
    blank = pad.picture.tobytes()
    stroke(pad, SQUARE)
    drawn = pad.picture
    assert np.array_equal(drawn, pad.pipe.generate("T-Shirt", {"canny": pad.control}, seed=0)[0])
    assert drawn.tobytes() != blank and pad.control.getbbox() == pytest.approx(
        np.multiply([0.3, 0.3, 0.7, 0.7], drawn.width), abs=1
    )
    for button, wanted in (("Clear", blank), ("Undo", drawn.tobytes()), ("Save", drawn.tobytes())):
        pad.buttons[button].click()
        assert pad.picture.tobytes() == wanted
    for button in ("New seed", "Save"):
        pad.buttons[button].click()
    assert np.array_equal(Image.open("out/sketchpad-0.png"), drawn) and len(list(Path("out").iterdir())) == 4
    assert np.array_equal(Image.open("out/sketchpad-1.png"), pad.picture) and pad.picture.info["seed"] == 1


def test_every_model_and_tool_at_the_extremes():
    pad = mc.sketchpad("scenes-tiny")
    for model in pad.model.options:
        pad.model.value = model
        for tool in pad.tool.options:
            pad.tool.value = tool
            stroke(pad, SQUARE[:3])
            for pad.size.value, pad.strength.value in (("64x96", 0), ("64x64", 1)):
                assert (
                    "alert" not in pad.message.value and "{}x{}".format(*pad.picture.size) == pad.size.value
                )


def test_a_painted_mask_and_a_dragged_box_are_followed():
    pad = cleared("scenes")
    stroke(pad, [[0.3 + 0.16 * np.cos(t), 0.6 + 0.16 * np.sin(t)] for t in np.linspace(0, 6.3, 30)])
    assert read_scene(pad.picture).layout == [
        ("red sphere", pytest.approx((0.14, 0.44, 0.46, 0.76), abs=0.06))
    ]
    pad.model.value, pad.brush.value = "frido", "blue sphere"
    for drag in ([[0.4, 0.4], [0.05, 0.05]], [[0.2, 0.2], [0.6, 0.7]]):
        stroke(pad, drag)
    assert read_scene(pad.picture).layout == [
        ("blue sphere", pytest.approx((0.45, 0.55, 0.8, 0.9), abs=0.06))
    ]
    stroke(pad, [[0.6, 0.7], [1.1, 0.7]])
    assert not pad.drawing.boxes


def test_errors_show_in_words_as_text_and_lose_nothing():
    pad, data = cleared("flowers"), io.BytesIO()
    stroke(pad, SQUARE)
    upload(pad, "<img src=x>.png", b"no picture")
    assert "&lt;img src=x&gt;.png is not a picture" in pad.message.value and len(pad.drawing.strokes) == 1
    mc.scene(0, (200, 100)).image.save(data, "JPEG")
    upload(pad, "photo.jpg", data.getvalue())
    assert "alert" not in pad.message.value and pad.drawing.photo.size == (200, 100) and pad.control.getbbox()
    pad.model.value, pad.text.value = "scenes", "a red cone"
    assert "does not know &#x27;cone&#x27;" in pad.message.value


@given(drags=st.lists(points, max_size=6))
def test_any_drags_leave_valid_boxes_and_pages(drags):
    drawing = Drawing(
        strokes=tuple(
            Stroke(*x) for drag in drags for x in [("lines", drag), ("mask", drag, 1), ("eraser", drag)]
        )
    )
    for drag in drags:
        try:
            drawing = drawing.dragged(drag, "red cube", 3)
        except mc.InputError:
            continue
    assert len(drawing.boxes) <= 3 and all(
        0 <= a < c <= 1 and 0 <= b < d <= 1 for _, (a, b, c, d) in drawing.boxes
    )
    assert {drawing.page(tool, (30, 20)).size for tool in ("lines", "mask", "boxes")} == {(30, 20)}


def test_paint_reaches_the_model_beside_the_lines():
    pad = cleared("flowers")
    stroke(pad, SQUARE)
    unpainted, pad.tool.value = pad.picture, "paint"
    stroke(pad, [[0.45, 0.5], [0.55, 0.5]])
    assert pad.made.paint.getpixel((40, 40)) == (210, 30, 40, 255) and pad.made.paint.getpixel((9, 9))[3] == 0
    (wanted,) = pad.pipe.generate("tulips", {"canny": pad.control, "colour": pad.made.paint}, seed=0)
    assert np.array_equal(pad.picture, wanted) and not np.array_equal(wanted, unpainted)
    pad.buttons["Clear"].click()
    stroke(pad, [[0.45, 0.5], [0.55, 0.5]])
    assert np.array_equal(pad.picture, pad.pipe.generate("tulips", {"colour": pad.made.paint}, seed=0)[0])


def test_each_model_opens_with_an_example_until_someone_draws():
    pad = mc.sketchpad()
    for model in pad.model.options:
        pad.model.value = model
        assert len(np.unique(pad.control)) > 1 and min(pad.on_screen) >= 256
    pad.model.value = "clothes"
    stroke(pad, SQUARE)
    mine, pad.model.value = pad.drawing, "flowers"
    assert pad.drawing is mine


@pytest.mark.parametrize("model, tool", [("flowers", "lines"), ("flowers", "paint"), ("scenes", "mask")])
def test_the_eraser_rubs_out_what_it_touches(model, tool):
    pad = cleared(model)
    pad.tool.value = tool
    stroke(pad, [[0.1, 0.5], [0.9, 0.5]])
    pad.eraser.value = True
    stroke(pad, [[0.5, 0.2], [0.5, 0.8]])
    inked = np.asarray(pad.made.paint)[..., 3] if tool == "paint" else np.asarray(pad.control)
    assert inked[:, 20].any() and not inked[:, 38:43].any()


def test_save_never_pairs_an_old_picture_with_a_new_drawing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pad = mc.sketchpad("scenes")
    pad.buttons["Save"].click()
    assert np.array_equal(mc.read_control("out/sketchpad-control-0.png", "seg"), pad.control)
    pad.text.value = "a red cone"
    stroke(pad, SQUARE)
    pad.buttons["Save"].click()
    assert "nothing was saved" in pad.message.value and len(list(Path("out").iterdir())) == 2


def test_boxes_are_saved_and_a_large_one_is_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pad = mc.sketchpad("frido")
    pad.buttons["Save"].click()
    layout = json.loads(Path("out/sketchpad-layout-0.json").read_bytes())
    assert np.array_equal(pad.pipe.generate(layout=layout, size=(80, 80), seed=0)[0], pad.picture)
    pad.buttons["Clear"].click()
    stroke(pad, [[0.05, 0.05], [0.95, 0.95]])
    assert "only saw objects about a third" in pad.message.value

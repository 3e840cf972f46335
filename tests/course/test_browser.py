"""Lesson 00 as a student meets it."""

import shutil

import numpy as np
import pytest
from browser import CHROMIUM, jupyter_lab
from helpers import ROOT
from PIL import Image
from playwright.sync_api import expect

import minicontrolar as mc


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
def test_drawing_reloading_saving_and_a_slider(tmp_path):
    shutil.copy(ROOT / "notebooks/00_start_here.ipynb", tmp_path)
    expect.set_options(timeout=60_000)
    with jupyter_lab(tmp_path) as run:
        page = run("00_start_here.ipynb")
        canvas, picture = page.locator(".minicontrolar-canvas"), page.locator(".minicontrolar-picture")
        expect(canvas).to_have_attribute("width", "256")
        canvas.scroll_into_view_if_needed()
        blank, frame = picture.screenshot(), canvas.bounding_box()

        def changed_by(action, image):
            before = image.get_attribute("src")
            action()
            expect(image).not_to_have_attribute("src", before)
            return image.screenshot()

        def stroke():
            for i, (x, y) in enumerate([(60, 60), (200, 60), (200, 200), (60, 200), (60, 60)]):
                page.mouse.move(frame["x"] + x, frame["y"] + y, steps=5)
                if i == 0:
                    page.mouse.down()
            page.mouse.up()

        def slide(owner):
            owner.locator(".noUi-target").first.click(position={"x": 3, "y": 2})

        def press(name):
            return lambda: page.get_by_role("button", name=name, exact=True).click()

        example, blank = blank, changed_by(press("Clear"), picture)
        frame = canvas.bounding_box()
        drawn = changed_by(stroke, picture)
        assert len({example, blank, drawn}) == 3 and changed_by(press("Undo"), picture) == blank
        frame, cells = canvas.bounding_box(), page.locator(".jp-Cell").count()
        assert changed_by(stroke, picture) == drawn
        for key in "abdd":  # JupyterLab's keys for adding and deleting cells
            page.keyboard.press(key)

        ink = canvas.evaluate("canvas => canvas.toDataURL()")
        page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
        page.reload()
        expect(canvas).to_have_attribute("width", "256")
        assert (
            canvas.evaluate("canvas => canvas.toDataURL()") == ink
            and page.locator(".jp-Cell").count() == cells
        )
        pad = page.locator(".jp-OutputArea", has=canvas)
        press("Save")()
        expect(pad).to_contain_text("Saved")
        lines = np.asarray(Image.open(tmp_path / "out/sketchpad-control-0.png"))
        assert lines[18, 20:60].all() and not lines[25:55, 25:55].any()

        def type_strength():
            pad.locator(".widget-readout").fill("0.37")
            page.keyboard.press("Enter")

        changed_by(type_strength, picture)
        expect(pad.locator(".widget-readout")).to_have_text("0.37")

        def upload():
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="Upload a photo").click()
            chooser.value.set_files(tmp_path / "large.png")

        mc.scene(0).image.resize((2200, 2200)).save(tmp_path / "large.png", compress_level=0)  # 14 MB
        changed_by(upload, page.locator(".jp-OutputArea", has=canvas).locator("img").first)
        sliders = page.locator(".widget-interact")
        assert sliders.locator("img").screenshot() != changed_by(
            lambda: slide(sliders), sliders.locator("img")
        )
        assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0

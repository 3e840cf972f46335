import hashlib
import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minicontrolar as mc
from minicontrolar.datasets import flowers, open_dataset
from minicontrolar.datasets.scenes import COLOURS, SEG_LABELS

seeds, sizes = st.integers(0, 10**6), st.tuples(st.integers(48, 128), st.integers(48, 128))


@given(seed=seeds, size=sizes)
def test_a_scene_agrees_with_its_boxes_masks_and_words(seed, size):
    scene = mc.scene(seed, size)
    pixels, mask, depth = (np.asarray(x) for x in (scene.image, scene.control("seg"), scene.control("depth")))
    assert scene.caption.replace(" and ", ", ") == ", ".join(f"a {name}" for name in scene.labels)
    y, x = np.indices(mask.shape) + 0.5
    covered, centres = np.zeros_like(mask, bool), {}
    for name, box in scene.layout:
        (colour, shape), (x0, y0, x1, y1) = name.split(), np.multiply(box, size * 2)
        inside = (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1) & (mask > 0)
        assert set(mask[inside]) == {SEG_LABELS.index(shape)}
        assert [x[inside].min(), y[inside].min(), x[inside].max(), y[inside].max()] == pytest.approx(
            [x0, y0, x1, y1], abs=2
        )
        mean = pixels[inside].mean(0)
        assert max(COLOURS, key=lambda c: mean @ COLOURS[c] / np.linalg.norm(COLOURS[c])) == colour
        covered |= inside
        centres[name] = (x0 + x1) / 2, (y0 + y1) / 2
    assert np.array_equal(covered, mask > 0)
    assert sorted(centres, key=centres.get) == scene.labels
    assert (depth >= depth[:, :1]).all() and depth[-1, 0] > depth[0, 0], "near is bright"
    for a, relation, b in scene.graph:
        dx, dy = np.subtract(centres[b], centres[a])
        assert {"left of": dx, "behind": dy, "in front of": -dy}[relation] > 0


def test_shadows_fall_to_the_right():
    for scene in (s for s in map(mc.scene, range(40)) if len(s.labels) == 1 and s.layout[0][1][2] < 0.8):
        grey, floor = np.asarray(scene.image.convert("L")), np.asarray(scene.control("seg")) == 0
        shadow = floor & (grey < 0.6 * np.median(grey))
        assert shadow.nonzero()[1].mean() > (~floor).nonzero()[1].mean() + 3


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (700, 50)])
def test_extreme_scene_sizes(size):
    assert mc.scene(0, size).image.size == mc.scene(0, size).control("depth").size == size


def test_a_messy_folder(photos):
    clean = open_dataset(photos)
    for name in (
        "cats/.DS_Store",
        "cats/._0.png",
        "__MACOSX/cats/0.png",
        "cats/notes.txt",
        "dogs/broken.JPG",
    ):
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).write_text("not a picture")
    (photos / "cats/loop").symlink_to(photos)
    messy = open_dataset(photos)
    assert (messy.classes, messy.fingerprint, messy.held_out) == (
        ["cats", "dogs"],
        clean.fingerprint,
        clean.held_out,
    )
    assert len(messy.skipped) == 1 and "broken.JPG" in messy.skipped[0]


def test_copies_of_a_photo_stay_on_its_side_of_the_split(photos):
    def pictures(data, indices):
        return {example.image.tobytes() for example in data.examples(indices, (16, 16))}

    before = open_dataset(photos)
    shutil.copytree(photos / "cats", photos / "birds")
    after = open_dataset(photos)
    assert pictures(after, after.held_out) == pictures(before, before.held_out)
    assert not pictures(after, after.held_out) & pictures(after, after.train)
    assert after.fingerprint != before.fingerprint


def test_crops_have_the_size_asked_for(photos):
    data, rng = open_dataset(photos), np.random.default_rng(0)
    for width, height in rng.integers(1, 130, (100, 2)).tolist():
        assert {example.image.size for example in data.batch(3, (width, height), rng)} == {(width, height)}


def test_flowers_download_only_on_request_and_with_the_right_checksum(photos, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "flowers.tgz", "w:gz") as tar:
        tar.add(photos, "flower_photos")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(flowers, "URL", f"http://127.0.0.1:{server.server_port}/flowers.tgz")
    monkeypatch.setenv("MINICONTROLAR_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    try:
        with pytest.raises(mc.InputError, match="--download"):
            open_dataset("flowers")
        with pytest.raises(mc.InputError, match="SHA256"):
            open_dataset("flowers", download=True)
        monkeypatch.setattr(
            flowers, "SHA256", hashlib.sha256((tmp_path / "flowers.tgz").read_bytes()).hexdigest()
        )
        assert open_dataset("flowers", download=True).classes == ["cats", "dogs"]
    finally:
        server.shutdown()
        server.server_close()
    assert open_dataset("flowers").classes == ["cats", "dogs"]

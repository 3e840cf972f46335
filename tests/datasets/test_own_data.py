"""Folders as people keep them, through the readers and through `train`."""

import json
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import minicontrolar as mc
from minicontrolar.common.text_files import csv_rows
from minicontrolar.datasets import Reading, open_dataset
from minicontrolar.datasets import photos as module
from minicontrolar.pipeline.folders import fingerprint
from minicontrolar.recipes import FridoRecipe

COUNT, SIZE = 10, (60, 40)
SQUARE = (6, 10, 30, 34)  # where each picture is red
SMALL = "--steps 2 --set width=32 --set tokenizer.batch=2"
METHODS = {
    "controlar": f"{SMALL} --set batch_tokens=256",
    "frido": f"{SMALL} --recipe frido --set batch=2 --set depth=1 --set side=32",
}


def picture(path, mode="RGB", ground="grey", ink="red"):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.new(mode, SIZE, ground)
    image.paste(ink, SQUARE)
    if mode == "RGB":  # a grey mark, so that no picture is a copy of another
        marks = np.random.default_rng(list(str(path).encode())).integers(256, size=(4, 4), dtype=np.uint8)
        image.paste(Image.fromarray(marks), (50, 2))
    image.save(path)


def flat(root):
    for i in range(COUNT):
        picture(root / f"{i}.{['png', 'JPG', 'webp'][i % 3]}")


def metadata(root):
    flat(root / "train")
    rows = [{"file_name": path.name, "text": "A red square."} for path in (root / "train").iterdir()]
    (root / "train/metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))


def pairs(root):
    for i in range(COUNT):
        picture(root / f"target/{i}.png")
        (root / "source").mkdir(exist_ok=True)
        outline = Image.new("RGB", SIZE)
        ImageDraw.Draw(outline).rectangle(SQUARE, outline="white")
        outline.save(root / f"source/{i}.png")
    rows = [
        {"source": f"source/{i}.png", "target": f"target/{i}.png", "prompt": "red square"}
        for i in range(COUNT)
    ]
    (root / "prompt.json").write_text("\n".join(map(json.dumps, rows)))


def ade(root):
    for i in range(COUNT):
        split = "training" if i < 7 else "validation"
        picture(root / f"images/{split}/{i}.jpg")
        picture(root / f"annotations/{split}/{i}.png", "L", 0, 2)
    (root / "objectInfo150.txt").write_text("Idx\tName\n1\twall\n2\tsquare, quadrate\n")


def coco(root):
    x0, y0, x1, y1 = SQUARE
    images = [{"id": i, "file_name": f"{i}.png", "width": 60, "height": 40} for i in range(COUNT)]
    shape = {
        "category_id": 90,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1]],
    }
    (root / "annotations").mkdir(parents=True)
    for name, note in {"instances": shape, "captions": {"caption": "A red square."}}.items():
        data = {"images": images, "annotations": [note | {"image_id": i} for i in range(COUNT)]}
        data["categories"] = [{"id": 7, "name": "wall"}, {"id": 90, "name": "square"}]
        (root / f"annotations/{name}_train2017.json").write_text(json.dumps(data))
    for i in range(COUNT):
        picture(root / f"train2017/{i}.png")


def genome(root):
    flat(root / "VG_100K")
    square = {"object_id": 1, "name": "Square", "x": 6, "y": 10, "w": 24, "h": 24}
    wall = {"object_id": 2, "names": ["wall"], "x": 0, "y": 0, "w": 60, "h": 40}
    links = [{"subject": square, "predicate": "ON", "object": wall}]
    (root / "relationships.json").write_text(
        json.dumps([{"image_id": i, "relationships": links} for i in range(COUNT)])
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "build, control, conditions",
    [
        (flat, "canny", "text labels"),
        (metadata, "canny", "text"),
        (pairs, "canny", "text"),
        (ade, "seg", "text labels layout"),
        (coco, "seg", "text labels layout"),
        (genome, "canny", "text labels graph layout"),
    ],
)
def test_ten_pictures_in_any_format_train_either_method(command, build, control, conditions, method):
    build(Path("mine"))
    code, _, errors = command("train", "mine", "--out", "run", *METHODS[method].split())
    assert code == 0 and "Skipped" not in errors, errors
    pipe = mc.load("run")
    assert (
        pipe.card.kinds == conditions.split() if method == "frido" else pipe.card.control_kinds == [control]
    )
    assert (
        pipe.generate("mine" if build in (flat, ade) else "square")[0].size == (32, 32)
        or method == "controlar"
    )
    assert json.loads(Path("run/scores.json").read_bytes())["pictures"] >= 2 and Image.open("run/samples.png")


@pytest.mark.parametrize("build", [pairs, ade, coco, genome])
@pytest.mark.parametrize("whole", [False, True])
def test_maps_and_boxes_follow_the_crop_and_the_mirror(tmp_path, build, whole):
    build(tmp_path)
    data, rng = open_dataset(tmp_path, reading=Reading(whole=whole)), np.random.default_rng(0)
    for example in data.batch(20, (48, 36), rng):
        pixels = np.asarray(example.image, int)
        y, x = (pixels[..., 0] - pixels[..., 1] > 127).nonzero()
        red = [x.min(), y.min(), x.max() + 1, y.max() + 1]
        if build is not pairs:
            assert np.multiply(dict(example.layout())["square"], (48, 36) * 2) == pytest.approx(red, abs=2)
        if build is not genome:
            assert example.control("canny" if build is pairs else "seg").getbbox() == pytest.approx(
                red, abs=2
            )
        assert example.graph() == [("square", "on", "wall")] * (build is genome)


NAMES = ["crème brûlée", "<b>a, b</b>", '=1+1 "x"', "NA"]


def table(separator=",", end="\n", head=("file_name", "label"), file="images/{}.png"):
    quoted = [[file.format(i), '"' + NAMES[i % 4].replace('"', '""') + '"'] for i in range(COUNT)]
    return end.join(separator.join(row) for row in [head, *quoted]) + end


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + table(end="\r\n"),
        table(end="\r"),
        table(";") + ";\n\n",
        table("\t"),
        table(", ", head=("File Name ", "Label")),
        table(file=".\\Images\\{}.PNG"),
        table(file="{}"),
        table(file="/home/someone/mine/images/{}.png"),
        table() + "images/0.png,crème brûlée\n",
        unicodedata.normalize("NFD", table()),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    for i in range(COUNT):
        picture(tmp_path / f"images/{i}.png")
    found = []
    for content in (table(), text):
        (tmp_path / "metadata.csv").write_bytes(content.encode())
        data = open_dataset(tmp_path)
        found.append((data.classes, data.fingerprint, data.skipped))
    assert found[0] == found[1] and data.classes == sorted(NAMES)


@given(rows=st.lists(st.tuples(*2 * [st.text("ab ,;\t\"'é\n", min_size=1).map("x{}".format)]), max_size=5))
def test_what_the_csv_library_writes_comes_back(tmp_path_factory, rows):
    import csv

    with (path := tmp_path_factory.getbasetemp() / "any.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("a", "b"), *rows])
    assert [tuple(row.values()) for row in csv_rows(path)] == rows


@pytest.mark.parametrize(
    "name, content, options, cause",
    [
        ("metadata.csv", table().encode("utf-16"), "", "UTF-8"),
        ("metadata.csv", table().encode("cp1252"), "", "UTF-8"),
        ("metadata.csv", b"file_name,text\n0.png,red, square\n", "", "Line 2.*Quote"),
        ("metadata.csv", b'file_name,text\n0.png,"red\n1.png,square\n', "", "cannot be read"),
        ("metadata.csv", b"file_name,label\n0.png,a\n0.png,b\n", "", "both 'a' and 'b'"),
        ("metadata.csv", b"file_name,split\n0.png,train\n2.webp,spare\n", "", "split 'spare'"),
        ("metadata.csv", b"photo,kind\n0.png,a\n", "", "--columns.*photo, kind"),
        ("metadata.csv", b"file_name,label\n../outside.jpg,a\n", "", "not a picture in the folder"),
        ("metadata.jsonl", b'{"file_name": "0.png", "text": "a"}\n{"file', "", "Line 2"),
        ("mine.csv", b"photo,kind\n0.png,a\n", "--columns file=foto", "Unknown column.*photo, kind"),
        ("mine.csv", b"", "--table other.csv", "other.csv"),
        ("instances_a.json", b'{"images": [{"id": 1}]}', "", "coco format.*file_name"),
        ("notes.txt", b"", "--leave-out cats", "class to leave out"),
        ("notes.txt", b"", "--kind seg", "no label maps"),
        ("notes.txt", b"", "--kind depth", "--depth-model"),
        ("notes.txt", b"", "--recipe frido --kind graph", "none of these conditions"),
        ("notes.txt", b"", "--recipe frido --tokenizer flowers", "cannot share"),
        ("notes.txt", b"", "--tuning lora", "--init"),
    ],
)
def test_an_unclear_folder_gets_a_message_and_no_run(command, name, content, options, cause):
    import re

    flat(Path("mine"))
    picture(Path("outside.jpg"))
    Path("mine", name).write_bytes(content)
    code, _, errors = command("train", "mine", "--out", "run", "--steps", 1, *options.split())
    assert code == 2 and re.search(cause, errors.splitlines()[-1]) and not Path("run").exists()


def test_named_columns_missing_files_and_broken_ones(command):
    flat(Path("mine"))
    Path("mine/0.png").write_bytes(Path("mine/0.png").read_bytes()[:60])
    Path("mine/list.csv").write_text("photo,kind\n" + "".join(f"{i},{'abc'[i % 3]}\n" for i in range(12)))
    assert "list.csv is not used" in open_dataset("mine").notes[0]
    options = f"--table {Path('mine/list.csv').resolve()} --columns file=photo,label=kind --leave-out c "
    options += METHODS["controlar"]
    code, _, errors = command("train", "mine", "--out", "mine/run", *options.split())
    assert code == 0 and "Skipped 3" in errors and mc.load("mine/run").classes == ["a", "b"]
    assert all(name in Path("mine/run/skipped.txt").read_text() for name in ("0.png", "'10'", "'11'"))
    assert str(Path.cwd()) not in Path("mine/run/config.json").read_text()
    code, _, errors = command("evaluate", "--model", "mine/run", "--data", "mine", "--no-realism")
    assert code == 0 and "no usable row" not in errors, (
        "the model remembers the columns, and runs are not data"
    )


def test_split_folders_are_not_classes_unless_they_have_company(tmp_path):
    for part in ("train/cats", "train/dogs", "test/cats"):
        flat(tmp_path / "a" / part)
    for part in ("train", "bus"):
        flat(tmp_path / "b" / part)
    picture(tmp_path / "a/stray.png")
    split, vehicles = open_dataset(tmp_path / "a"), open_dataset(tmp_path / "b")
    assert split.classes == ["a", "cats", "dogs"] and vehicles.classes == ["bus", "train"]
    assert {split.records[i].path[:4] for i in split.held_out} == {"test"} and len(vehicles.train) > 14


def test_a_large_folder_is_decoded_as_it_is_used(photos, monkeypatch):
    monkeypatch.setattr(module, "CHECKED", 5)
    monkeypatch.setattr("minicontrolar.datasets.shelf.CAPACITY", 50_000)
    data = open_dataset(photos)
    assert len(data.shelf.places) == 5
    (photos / (late := data.records[data.train[-1]].path)).write_text("spoilt")
    assert len(data.examples(2 * list(data.train), (16, 16))) == 2 * len(data.train)
    assert (
        len(data.skipped) == 1 and Path(late).name in data.skipped[0] and data.shelf.file.seek(0, 2) < 60_000
    )


@pytest.mark.parametrize("tuning", ["full", "lora"])
def test_fine_tuning_starts_from_the_model_and_gives_a_plain_one(command, photos, flowers, tuning):
    (photos / "cats").rename(photos / "Daisies")
    line = f"train {photos} --out run --init flowers --tuning {tuning} --steps 2"
    assert command(*line.split(), "--set=batch_tokens=256", "--set=sides=32,32")[0] == 0
    tuned = mc.load("run", "cpu")
    before, after = flowers.generator.state_dict(), tuned.generator.state_dict()
    assert tuned.classes == ["Daisies", "dogs"] and fingerprint(tuned.tokenizer) == fingerprint(
        flowers.tokenizer
    )
    torch.testing.assert_close(
        after, before | {"prompts": before["prompts"][[0, 5, 5]]}, atol=0.01, rtol=0.01
    )
    moved = {name for name in before if name != "prompts" and not after[name].equal(before[name])}
    assert "backbone.blocks.0.qkv.weight" in moved and ("head.weight" in moved) == (tuning == "full")
    assert not after["prompts"][1].equal(before["prompts"][5])
    assert tuned.card.defaults == replace(flowers.card.defaults, backdrop=0, dab=0)  # no leaves for dogs
    assert json.loads(Path("run/scores.json").read_bytes())["before"].keys() == {"f1", "held_out_loss"}


def test_depth_from_a_transformers_model(command, photos):
    import transformers as t

    torch.manual_seed(0)
    sizes = dict(
        hidden_size=16, num_attention_heads=1, intermediate_size=16, fusion_hidden_size=16, image_size=64
    )
    config = t.DPTConfig(
        **sizes, num_hidden_layers=4, backbone_out_indices=[0, 1, 2, 3], neck_hidden_sizes=4 * [8]
    )
    model = t.DPTForDepthEstimation(config)
    for weight in model.parameters():  # positive, so that the last ReLU lets the map through
        weight.data.abs_().add_(0.01)
    model.save_pretrained("depth")
    t.DPTImageProcessor(size={"height": 64, "width": 64}).save_pretrained("depth")
    depth = mc.extract_control(photos / "cats/0.png", "depth", (20, 10), model="depth")
    assert (depth.size, depth.getextrema()) == ((20, 10), (0, 255))
    assert (
        command("train", photos, "--out", "run", "--depth-model", "depth", *METHODS["controlar"].split())[0]
        == 0
    )
    assert mc.load("run").card.control_kinds == ["depth"]
    words = f"generate --model run --image {photos / 'cats/0.png'} --kind depth --depth-model depth"
    assert command(*words.split())[0] == 0


def test_the_real_coco_sample(real_data):
    data = open_dataset(real_data / "coco")
    assert data.format == "coco" and not data.skipped and data.seg_labels == 81
    assert {data.records[i].path[:3] for i in data.held_out} == {"val"}
    for example in data.examples(data.train, (96, 96)):
        present = {data.mask_names[label] for label in np.unique(example.control("seg"))}
        large = {name for name, (x0, y0, x1, y1) in example.layout() if (x1 - x0) * (y1 - y0) > 0.3}
        assert example.caption and large <= present


def test_the_real_visual_genome_sample(real_data, tmp_path):
    shutil.copy(real_data / "visual_genome/relationships.json", tmp_path)
    with pytest.raises(mc.InputError, match="No picture"):
        open_dataset(tmp_path)
    for entry in json.loads((tmp_path / "relationships.json").read_bytes()):
        Image.new("RGB", (800, 600)).save(tmp_path / f"{entry['image_id']}.jpg")
    data, recipe = open_dataset(tmp_path), FridoRecipe().changed(["width=32"])
    task = recipe.new_task(data, recipe.new_tokenizer(), device="cpu")
    pipe, tables = task.pipe, task.load(data.examples(data.train, (64, 64)), None)[1]
    assert "wearing" in pipe.card.relations and (tables[:, :, 1, 0] > 0).float().mean(0).min() > 0.8


def test_the_real_clothing_table(real_data, monkeypatch):
    monkeypatch.setattr(module, "CHECKED", 10)
    data = open_dataset(real_data / "clothing", reading=Reading(leave_out=["Not sure", "Other", "Skip"]))
    assert data.classes == mc.load("clothes").classes and len(data.skipped) == 5

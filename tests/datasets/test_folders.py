"""Folders as people lay them out: every file gets one role, and nothing leaks across the split."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import minicontrolar as mc
from minicontrolar.common.prompts import Prompts, split_words
from minicontrolar.controls.palettes import coloured
from minicontrolar.datasets import Reading, open_dataset, roles
from minicontrolar.datasets.label_maps import TURNS
from minicontrolar.datasets.provenance import keys, split_for
from minicontrolar.metrics.evaluation import evaluate
from minicontrolar.recipes import run_recipe

LEFT = np.arange(48) < 20  # the columns of each mask's object
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(pattern, content=None, count=6):
    """Files under mine/, with {} as their number. By default each is a photo unlike any other."""
    for i in range(count if "{}" in pattern else 1):
        (path := Path("mine", pattern.replace("{}", str(i)))).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        else:
            image = content or Image.fromarray(RNG.integers(256, size=(32, 48, 3), dtype=np.uint8))
            image.save(path, None if path.suffix in (".jpg", ".png") else "JPEG")


def mask(ground, ink):
    row = np.array([ink if left else ground for left in LEFT], np.uint8)
    return Image.fromarray(np.stack(32 * [row]))


def rows(head, line, count=6):
    return "\n".join([head, *(line.replace("{}", str(i)) for i in range(count))])


def read(**reading):
    data = open_dataset("mine", reading=Reading(**reading))
    found = roles(data)
    for path in (p.relative_to("mine").as_posix() for p in Path("mine").rglob("*") if p.is_file()):
        assert sum(path == known or (known[-1] == "/" and path.startswith(known)) for known in found) == 1
    return data, {path for path, role in found.items() if role.startswith("unused")}


@pytest.mark.parametrize(
    "folders, classes, held_out, unused",
    [
        ("pets/train/cat pets/train/dog pets/test/cat", "cat dog", 6, 0),
        ("train/bus train/train test/bus test/train", "bus train", 12, 0),
        ("train/cat train/dog val2017/cat extra", "cat dog", 6, 6),
        ("train/cat train/dog test", "cat dog", 2, 6),
        ("seg_train/seg_train/sea seg_train/seg_train/town seg_test/seg_test/sea", "sea town", 6, 0),
        ("cat/train cat/test dog/train dog/test", "cat dog", 12, 0),
        ("trainA trainB testA", "A B", 6, 0),
        ("archive/flowers/daisy archive/flowers/rose", "daisy rose", 2, 0),
        ("bus train", "bus train", 2, 0),
        ("a/train/cat a/train/Cat a/test/cat a/test/dog", "cat dog", 12, 0),
        ("cat dog cat/@eaDir/0.jpg #recycle", "cat dog", 2, 0),
    ],
)
def test_classes_and_splits_from_folder_names(folders, classes, held_out, unused):
    for folder in folders.split():
        put(f"{folder}/{{}}.jpg")
    data, left = read()
    assert (data.classes, len(data.held_out), len(left)) == (classes.split(), held_out, unused)


def test_thumbnails_our_pictures_and_other_formats_are_named():
    for pattern in ("{}.jpg", "a.jpe", "no extension", "b.CR2", "out/picture-0.png"):
        put(pattern)
    put("thumbs/0.jpg", Image.new("RGB", (8, 8)))
    put("budget.csv", 'rent;"500\n')
    data, unused = read()
    assert unused == {"b.CR2", "out/picture-0.png", "thumbs/0.jpg", "budget.csv"} and len(data.records) == 8


def test_a_name_that_every_folder_uses_does_not_decide_the_split():
    put("cat/item{}/main.jpg", count=100)
    assert 4 <= len(read()[0].held_out) <= 20


@pytest.mark.parametrize("original, copy", [("a", "a"), ("train", "test")])
def test_copies_under_other_names_fall_on_one_side(original, copy):
    put(f"{original}/{{}}.jpg", count=30)
    put(f"{copy}/new{{}}.jpg", count=3)
    for i in range(30):
        shutil.copy(f"mine/{original}/{i}.jpg", f"mine/{copy}/copy of {i}.jpg")
    data, _ = read()
    assert data.held_out and not {*keys(data, data.train)} & {*keys(data, data.held_out)}


@pytest.mark.parametrize(
    "name, text",
    [
        ("metadata.csv", "sep=;\n" + rows("file_name;label", "{}.jpg;cat")),
        ("list.csv", "My photos, May\n,\n\n" + rows("File,Label", "{}.jpg,cat\n,")),
        ("train.csv", rows("id,target", "{},cat")),
        ("all.jsonl", rows("", '{"image": "{}.jpg", "label": "cat"}')),
        ("_classes.csv", rows("filename, cat, dog", "{}.jpg, 1, 0")),
        ("labels.json", json.dumps({"classes": ["dog", "cat"], "labels": dict.fromkeys(range(6), 1)})),
    ],
)
def test_the_tables_that_tools_export(name, text):
    put("{}.jpg")
    put(name, text)
    put("sample_submission.csv", rows("id,label", "{},dog"))
    data, unused = read()
    assert data.classes == ["cat"] and len(data.records) == 6 and unused == {"sample_submission.csv"}


def test_a_tables_split_and_its_labels_where_captions_are_empty():
    put("{}.jpg")
    put(
        "metadata.csv", rows("file_name,label,text,split", "{}.jpg,cat,,train", 5) + "\n5.jpg,cat,asleep,test"
    )
    put("metadata.csv", Path("mine/metadata.csv").read_text().replace("0.jpg,cat,,", "0.jpg,cat,blurry,"))
    data, _ = read()
    assert [data.records[i].path for i in data.held_out] == ["5.jpg"] and data.words[0] == ["blurry", "cat"]


def coco(count=6, box=(0, 0, 20, 32)):
    x, y, w, h = box
    note = {"category_id": "1", "bbox": box, "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]}
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 48, "height": 32} for i in range(count)]
    notes = [note | {"image_id": str(i)} for i in range(count)]
    return json.dumps({"images": images, "annotations": notes, "categories": [{"id": 1, "name": "bar"}]})


@pytest.mark.parametrize("format", ["table", "coco"])
def test_a_row_never_borrows_another_folders_picture(format):
    for split, count in {"train": 6, "val": 4}.items():
        put(f"{split}/{{}}.jpg", count=count)
        if format == "coco":
            put(f"annotations/instances_{split}.json", coco())
        else:
            put(f"{split}/metadata.csv", rows("file_name,label", "{}.jpg," + split))
    data, _ = read()
    assert (len(data.train), len(data.held_out), len(data.skipped)) == (6, 4, 2)


@pytest.mark.parametrize("orientation", [1, *TURNS])
def test_coco_by_its_content_and_on_turned_photos(orientation):
    put("result.json", coco(box=(0, 0, 20, 12)))
    stored, exif = Image.new("RGB", (48, 32)), Image.Exif()
    stored.paste("white", (0, 0, 20, 12))
    exif[274] = orientation
    for i in range(6):
        stored.save(f"mine/{i}.jpg", exif=exif)
    example = read(whole=True)[0].example(0, (40, 40))
    white = example.image.convert("L").point(lambda value: value > 127).getbbox()
    assert example.control("seg").getbbox() == pytest.approx(white, abs=1)
    assert np.multiply(dict(example.layout())["bar"], 40) == pytest.approx(white, abs=1)


@pytest.mark.parametrize(
    "photos, masks, image",
    [
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", mask(0, 1).convert("P")),
        ("train/images/{}.jpg", "train/masks/{}.png", mask(0, 1)),
        ("images/{}.jpg", "masks/{}_mask.png", mask(0, 255)),
        ("{}.jpg", "{}-mask.png", mask(0, 255).resize((144, 96), Image.Resampling.BICUBIC)),
        ("images/{}.jpg", "masks/{}.jpg", mask(0, 255)),
        ("images/{}.jpg", "masks/{}.png", mask((4, 200, 200), (6, 30, 30))),
        ("images/{}.jpg", "masks/{}.jpg", mask((0, 0, 0), (200, 30, 30))),
    ],
)
def test_masks_however_they_are_named_and_saved(photos, masks, image):
    put(photos)
    put(masks, image)
    data, unused = read()
    labels = np.asarray(data.example(0, (48, 32)).control("seg"))
    assert data.seg_labels == 2 and not unused and (labels == LEFT).mean() > 0.9


def test_a_model_keeps_the_palette_and_any_model_reads_our_own():
    put("images/{}.jpg")
    put("masks/{}.png", colours := mask((4, 200, 200), (6, 30, 30)))
    run_recipe(TINY.changed(["kind=seg"]), read()[0], "run")
    pipe = mc.load("run")
    assert pipe.read_map(colours, "seg", (48, 32)).tobytes() == mask(0, 1).tobytes()
    assert pipe.read_map(mask(0, 1), "seg", (48, 32)).tobytes() == mask(0, 1).tobytes()
    with pytest.raises(mc.InputError, match="#04c8c8"):
        pipe.generate(control={"seg": ImageOps.invert(colours)})
    every = Image.fromarray(np.arange(255, dtype=np.uint8)[None])
    assert mc.read_control(coloured(every), "seg").tobytes() == every.tobytes()


def test_zero_is_an_object_where_it_is_no_background():
    put("images/{}.jpg")
    labels = Image.new("L", (48, 32), 255)
    labels.paste(0, (12, 8, 24, 16))
    labels.paste(7, (30, 8, 40, 16))
    put("annotations/{}.png", labels)
    assert [name for name, _ in read()[0].example(0, (48, 32)).layout()] == ["label 0", "label 7"]


def test_maps_in_unnamed_folders_are_asked_about_and_photos_of_masks_are_not():
    put("A/{}.jpg")
    put("B/{}.png", mask(0, 255))
    with pytest.raises(mc.InputError, match="--format label-maps.*--format pairs.*--format folders"):
        read()
    assert read(format="label-maps")[0].masked and read(format="pairs")[0].paired
    shutil.rmtree("mine")
    put("images/{}.jpg")
    put("masks/{}.jpg")
    assert read()[0].classes == ["images", "masks"]


def test_pairs_and_captions_beside_the_photos():
    put("target/{}.jpg")
    put("source/{}.png", mask(0, 255))
    put("target/{}.txt", "\ufeffकाला केला\r\n")
    data, unused = read()
    assert data.paired and data.words[0] == ["काला", "केला"] and not unused
    put("target/{}.txt", "0 0.5 0.5 0.2 0.2")  # YOLO's boxes
    assert not read()[0].captioned


@given(word=st.sampled_from(["नीला", "สีแดง", "ดอกไม้", "பூக்கள்", "وَرْدَة", "цветы"]))
def test_a_word_in_any_script_stays_whole(word):
    assert split_words(f"{word}, {word}!") == [word, word]


def test_an_older_model_still_reads_the_words_that_it_learned_in_pieces():
    assert Prompts("words", [], ["क", "ल"], 2).label("काला") == [1, 2]


def test_parquet():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["cat", "dog"]}}}})}
    Path("mine").mkdir()
    for split, numbers in {"train": range(6), "test": range(6, 9)}.items():
        pictures = [io.BytesIO() for _ in numbers]
        for number, data in zip(numbers, pictures):
            mc.scene(number).image.save(data, "JPEG")
        columns = {"image": [{"bytes": x.getvalue()} for x in pictures], "label": [n % 2 for n in numbers]}
        parquet.write_table(pyarrow.table(columns, metadata=about), f"mine/{split}-00000-of-00001.parquet")
    data = open_dataset("mine")
    assert (data.classes, len(data.train), len(data.held_out)) == (["cat", "dog"], 6, 3)


def test_a_model_is_scored_on_its_own_held_out_photos_whatever_they_are_called():
    put("cat/{}.jpg", count=30)
    data = read()[0]
    pipe, held_out = run_recipe(TINY, data, "run"), keys(data, data.held_out)
    for path in list(Path("mine/cat").iterdir()):
        path.rename(path.with_stem(f"holiday {path.stem}"))
    renamed = read()[0]
    assert (
        keys(renamed, split_for(renamed, pipe.card.training)[1])
        == held_out
        != keys(renamed, renamed.held_out)
    )
    for index in split_for(renamed, pipe.card.training)[1]:
        Path("mine", renamed.records[index].path).unlink()
    with pytest.raises(mc.InputError, match="learned from these photos"):
        evaluate(pipe, read()[0], realism=False)


def test_swapped_class_folders_do_not_resume(monkeypatch):
    for name in ("cat", "dog"):
        Path("mine", name).mkdir(parents=True)
        for i in range(6):  # the same names and sizes in both
            Image.fromarray(RNG.integers(256, size=(32, 48, 3), dtype=np.uint8)).save(f"mine/{name}/{i}.bmp")
    run_recipe(TINY, read()[0], "run")
    Path("run/config.json").unlink()
    for old, new in (("cat", "x"), ("dog", "cat"), ("x", "dog")):
        Path("mine", old).rename(Path("mine", new))
    with pytest.raises(mc.InputError, match="other settings"):
        run_recipe(TINY, read()[0], "run")


def test_inspect_counts_and_shows(command):
    for pattern in ("train/cat/{}.jpg", "test/cat/{}.jpg", "train/cat/raw.nef", "Thumbs.db"):
        put(pattern)
    code, output, _ = command("inspect", "mine", "--files")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert code == 0 and {"12 photo", "1 system litter", "6 6 cat", "'test/cat/0.jpg': photo"} < {*lines}
    assert "export it as JPEG: 'train/cat/raw.nef'" in output and Image.open("out/inspect-0.png").width > 900
    assert command("inspect", "mine", "-o", "mine/test/cat/0.jpg")[0] == 2

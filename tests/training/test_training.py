import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from filelock import FileLock
from helpers import GPUS, TINY, new_task, same_weights
from PIL import Image

import minicontrolar as mc
from minicontrolar.common import devices, files
from minicontrolar.datasets import Scenes, open_dataset
from minicontrolar.recipes import RECIPES, run_recipe
from minicontrolar.training import Budget, loop, train
from minicontrolar.training.batches import batches


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"
    }


@pytest.mark.parametrize("name", ["tokenizer", "generator"])
def test_ten_and_ten_resumed_steps_equal_twenty(name, tmp_path):
    whole, resumed = new_task(name), new_task(name, seed=1)
    wanted = list(train(whole, Budget(20), reports=2))
    assert next(train(new_task(name), Budget(20), tmp_path, reports=2)).step == 10
    reports = list(train(resumed, Budget(20), tmp_path, reports=2))
    assert same_weights(whole.networks, resumed.networks)
    assert [(r.step, r.held_out_loss) for r in reports] == [(r.step, r.held_out_loss) for r in wanted]
    assert [entry["step"] for entry in json.loads((tmp_path / "log.json").read_text())] == [10, 20]
    assert (tmp_path / "samples-000020.png").exists()


@pytest.mark.parametrize("name", ["tokenizer", "generator"])
@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("bf16", [False, True])
def test_the_held_out_loss_falls(name, device, bf16, monkeypatch):
    if device == "cpu" or not bf16:
        monkeypatch.setattr(devices, "has_bf16", lambda device: bf16)
    task = new_task(
        name, device=torch.device(device), lr=0.01, **{"adversarial": 0} if name == "tokenizer" else {}
    )
    before = task.held_out_loss()
    assert list(train(task, Budget(40), reports=1))[-1].held_out_loss < 0.8 * before


def test_ctrl_c_between_reports_resumes_from_the_timed_save(tmp_path, monkeypatch):
    whole, resumed, real_step, steps = new_task("generator"), new_task("generator"), loop.train_step, []
    list(train(whole, Budget(8), reports=1))

    def interrupted(task, batch, step, *rest):
        loss = real_step(task, batch, step, *rest)
        steps.append(step)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(loop, "train_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        list(train(new_task("generator"), Budget(8), tmp_path, reports=1))
    list(train(resumed, Budget(8), tmp_path, reports=1))
    assert steps == [0, 1, 2, 3, 4, 5, 5, 6, 7] and same_weights(whole.networks, resumed.networks)


def test_a_killed_command_resumes(photos, tmp_path, command):
    words = ["train", str(photos), "--out", str(tmp_path / "run"), "--steps", "10", "--recipe", "scenes-tiny"]
    process = subprocess.Popen([sys.executable, "-m", "minicontrolar", *words], stderr=subprocess.DEVNULL)
    while (
        process.poll() is None and not (tmp_path / "run/training/generator/checkpoint.safetensors").exists()
    ):
        time.sleep(0.01)
    process.kill()
    process.wait()
    with pytest.raises(mc.InputError, match="has not finished"):
        mc.load(tmp_path / "run")
    tokenizer_stage = contents(tmp_path / "run/training/tokenizer")
    assert command(*words)[0] == 0
    card = mc.load(tmp_path / "run").card
    assert card.training["generator"]["step"] == 10 and card.classes == ["cats", "dogs"]
    assert card.command == "minicontrolar train photos --out run --steps 10 --recipe scenes-tiny"
    assert contents(tmp_path / "run/training/tokenizer") == tokenizer_stage


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    files.write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(files.os, "fsync", full_disk)
    with pytest.raises(OSError):
        files.write_atomically(tmp_path / "file", b"new")
    assert contents(tmp_path) == {tmp_path / "file": b"old"}


def test_a_finished_run_is_never_overwritten(tmp_path):
    pipe = run_recipe(TINY, Scenes(8), tmp_path)
    before = contents(tmp_path)
    for attempt in (lambda: run_recipe(TINY, Scenes(8), tmp_path), lambda: pipe.save(tmp_path)):
        with pytest.raises(mc.InputError, match="never overwritten"):
            attempt()
    assert contents(tmp_path) == before


def test_a_finished_stage_is_not_trained_further(tmp_path):
    first, second = new_task("tokenizer"), new_task("tokenizer")
    list(train(first, Budget(3), tmp_path))
    assert list(train(second, Budget(30), tmp_path))[-1].step == 3
    assert same_weights(first.networks, second.networks)


def test_other_settings_cannot_resume_a_run(tmp_path):
    next(train(new_task("generator"), Budget(20), tmp_path))
    with pytest.raises(mc.InputError, match="lr was 0.004, now 0.5"):
        next(train(new_task("generator", lr=0.5), Budget(20), tmp_path))


def test_a_busy_or_foreign_folder_is_refused(tmp_path):
    with FileLock(tmp_path / "busy/training/run.lock"), pytest.raises(mc.InputError, match="Another process"):
        run_recipe(TINY, Scenes(8), tmp_path / "busy")
    with pytest.raises(mc.InputError, match="not a training run"):
        run_recipe(TINY, Scenes(8), tmp_path)


def test_prompt_and_control_drop_independently_at_many_sizes(monkeypatch):
    task, seen, grids = new_task("generator", drop_prompt=0.5, drop_control=0.5), set(), set()
    condition = task.generator.condition

    def record(labels, control, grid, strength):
        seen.update(zip((labels == task.generator.no_prompt).tolist(), strength.tolist()))
        grids.add(grid)
        return condition(labels, control, grid, strength)

    monkeypatch.setattr(task.generator, "condition", record)
    for seed in range(20):
        task.loss(*next(batches(task, seed)))
    assert len(seen) == 4 and len(grids) > 4 and all(4 <= side <= 6 for grid in grids for side in grid)


@pytest.mark.parametrize("name", ["tokenizer", "generator"])
def test_a_pool_prepares_each_picture_once_and_resumes_exactly(name, tmp_path):
    whole, resumed = (new_task(name, seed, pool=3, sides=(16, 16)) for seed in (0, 1))
    load, calls = whole.load, []
    whole.load = lambda examples, rng: (rng and calls.append(1)) or load(examples, rng)
    list(train(whole, Budget(6), reports=1))
    next(train(new_task(name, pool=3, sides=(16, 16)), Budget(6), tmp_path, reports=2))
    list(train(resumed, Budget(6), tmp_path, reports=2))
    assert len(calls) == 3 and same_weights(whole.networks, resumed.networks)


def test_a_model_without_control_is_scored_without_one():
    task = new_task("generator", drop_control=1.0)
    (report,) = train(task, Budget(3), reports=1)
    task.generator.encoder.norm.bias.data += 100
    assert task.held_out_loss() == report.held_out_loss


def test_training_the_decoder_leaves_the_tokens_alone():
    task, untouched = new_task("tokenizer", decoder_only=True), new_task("tokenizer").tokenizer
    list(train(task, Budget(3), reports=1))
    assert same_weights(task.tokenizer.encoder, untouched.encoder)
    assert same_weights(task.tokenizer.quantizer, untouched.quantizer)
    assert not same_weights(task.tokenizer.decoder, untouched.decoder)


def test_a_vit_encoder_learns_at_a_lower_rate():
    task = TINY.changed(["encoder=vit-s"]).new_task(
        Scenes(8), TINY.new_tokenizer(), device="cpu", download=False
    )
    bias, feed = task.generator.encoder.vit.norm.bias, batches(task, 0)
    before = bias.clone()
    for step in (50, 51):  # the head starts at zero, so the first step reaches nothing below it
        loop.train_step(task, next(feed), step, 0)
    assert 0 < (bias - before).abs().max() < task.config.lr / 10


def test_minutes_are_shared_between_the_stages_that_run():
    short = RECIPES["default"].lasting(10, None)
    assert (short.tokenizer_budget.minutes, short.generator_budget.minutes) == (3, 7)
    assert RECIPES["default"].lasting(10, None, new_tokenizer=False).generator_budget.minutes == 10
    last = list(train(new_task("generator"), Budget(minutes=0.005)))[-1]
    assert last.seconds >= 0.3


def test_a_mask_model_names_the_labels_that_it_lacks(tmp_path):
    run_recipe(
        replace(TINY, generator_training=replace(TINY.generator_training, kind="seg")), Scenes(8), tmp_path
    )
    pipe, mask = mc.load(tmp_path), np.tile(np.uint8([0, 3, 255, 0]), (16, 4))
    assert pipe.generate(control={"seg": Image.fromarray(mask)})[0].size == (16, 16)
    mask[0, :2] = 4, 200
    with pytest.raises(mc.InputError, match=r"lacks: \[4, 200\]"):
        pipe.generate(control={"seg": Image.fromarray(mask)})


needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")


@needs_fork
@pytest.mark.parametrize("name", ["tokenizer", "generator"])
def test_workers_change_nothing_even_across_a_resume(name, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("minicontrolar.datasets.photos.CHECKED", 4)  # so that the workers decode the rest
    whole, first, resumed = (new_task(name, seed, data=open_dataset(photos)) for seed in (0, 0, 1))
    list(train(whole, Budget(12), reports=1, workers=0))
    next(train(first, Budget(12), tmp_path / "run", reports=2, workers=2))
    list(train(resumed, Budget(12), tmp_path / "run", reports=2, workers=1))
    assert same_weights(whole.networks, resumed.networks)


@needs_fork
def test_a_worker_reports_damaged_files_and_mistakes_plainly(photos, monkeypatch):
    monkeypatch.setattr("minicontrolar.datasets.photos.CHECKED", 4)
    data = open_dataset(photos)
    (photos / data.records[data.train[-1]].path).write_text("cut off")
    list(train(new_task("tokenizer", data=data, batch=40), Budget(6), reports=1, workers=2))
    assert len(data.skipped) == 1 and data.records[data.train[-1]].path in data.skipped[0]
    with pytest.raises(mc.InputError, match="^No picture with sides"):
        list(train(new_task("generator", max_tokens=1), Budget(2), workers=1))


def test_a_pool_as_large_as_the_data_holds_every_picture():
    task = new_task("tokenizer", pool=20, sides=(16, 16), batch=50)
    list(train(task, Budget(4), reports=1))
    assert len({pixels.numpy().tobytes() for (pixels,) in task.pool.values()}) == len(task.data.train) == 20


def test_colour_is_dropped_on_its_own():
    task, seen = (
        new_task("generator", kind="canny,color", batch_tokens=2000, drop_control=0.5, colours=0.5),
        [],
    )
    encode = task.generator.encode_control
    task.generator.encode_control = lambda maps: seen.extend(maps) or encode(maps)
    task.loss(*next(batches(task, 0)))
    assert {(bool(x[0].any()), bool(x[4].any())) for x in seen} >= {
        (True, True),
        (True, False),
        (False, True),
    }
    assert 0.2 < np.mean([bool(x[4].all()) for x in seen if x[4].any()]) < 0.8  # whole maps, and strokes


def test_a_finished_run_holds_no_file_open(tmp_path):
    """Windows cannot move a folder that has one."""
    run_recipe(TINY, Scenes(8), tmp_path / "run", device="cpu")
    assert [file for file in psutil.Process().open_files() if str(tmp_path) in file.path] == []


def test_a_diverged_run_stops_before_it_spoils_its_checkpoint(tmp_path):
    task = new_task("generator")
    reports = train(task, Budget(4), tmp_path, reports=2, progress_bar=False)
    next(reports)
    saved = (tmp_path / "checkpoint.safetensors").read_bytes()
    task.generator.code_bias.data[0] = torch.inf
    with pytest.raises(mc.InputError, match="diverged"):
        next(reports)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == saved

"""The experiments' new arms, their runner and their verdicts, and that docs and lessons match the results."""

import io
import json
import math
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from statistics import mean

import pytest
import torch
from helpers import ROOT, random_generator, same_weights
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

import minicontrolar as mc
from minicontrolar import metrics, training
from minicontrolar.course.budgets import BUDGETS
from minicontrolar.course.results import stored, tables
from minicontrolar.datasets import open_dataset
from minicontrolar.experiments import catalogue, report, runner, runs, scoring, store
from minicontrolar.experiments.controlar import EXPERIMENTS
from minicontrolar.experiments.costs import PeakMemory
from minicontrolar.experiments.design import DAMAGED, SCALES, Claim, Run
from minicontrolar.experiments.results_page import papers_lead, results_page
from minicontrolar.experiments.runner import run_experiment, save_result
from minicontrolar.experiments.scoring import asked_for, other_shapes, share_of
from minicontrolar.experiments.verdicts import interval, lead, verdict
from minicontrolar.metrics.judge import patch_features
from minicontrolar.metrics.realism import kernel_distance
from minicontrolar.orders import raster
from minicontrolar.pipeline import Pipeline
from minicontrolar.training import loop
from minicontrolar.variants.catalogue import ENCODERS
from minicontrolar.variants.lora import plain_weights

SMOKE = SCALES["smoke"]


def lab_in(folder, scale=SMOKE):
    return runs.Lab(scale, store.Store(folder), torch.device("cpu"))


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    return lab_in(tmp_path_factory.mktemp("runs"))


@pytest.fixture
def steps_taken(monkeypatch):
    taken, step = [], loop.train_step
    monkeypatch.setattr(loop, "train_step", lambda *given: taken.append(given[2]) or step(*given))
    return taken


@pytest.mark.parametrize("fusion, layers", [("first_layer", [0]), ("every_layer", [0, 1, 2, 3])])
def test_addition_enters_where_its_name_says(fusion, layers):
    assert random_generator(fusion=fusion).fusion.layers == layers


def test_without_the_shift_each_addition_comes_one_slot_late():
    control, plan = torch.randn(1, 6, 32), raster(2, 3)
    usual, late = (
        random_generator(fusion=name).fusion.prepare(control, plan, torch.ones(1))
        for name in ("conditional_decoding", "unshifted")
    )
    torch.testing.assert_close(late[:, :, 1:], usual[:, :, :-1])
    assert not late[:, :, 0].any()


def test_redrawing_a_vit_changes_its_linear_layers_alone():
    def weights(name):
        torch.manual_seed(0)
        encoder = ENCODERS[name](1, 4)
        encoder.new_vit = lambda pretrained: encoder.vit  # in place of the download
        encoder.load_pretrained()
        return encoder.state_dict()

    kept, redrawn = weights("dinov2-s"), weights("dinov2-s-redrawn")
    changed = {name.split(".")[-2] for name in kept if not kept[name].equal(redrawn[name])}
    assert changed == {"qkv", "proj", "fc1", "fc2"} and kept["vit.pos_embed"].equal(redrawn["vit.pos_embed"])
    assert kept["vit.patch_embed.proj.weight"].equal(redrawn["vit.patch_embed.proj.weight"])


@pytest.mark.parametrize("tuning", ["frozen", "lora", "full"])
def test_each_tuning_changes_only_what_it_may_and_saves_as_a_plain_model(tuning, tmp_path):
    start = mc.load("scenes-tiny", "cpu")
    base, task = start.generator, BUDGETS["smoke"].new_task(start=start, tuning=tuning)
    list(training.train(task, training.Budget(3), reports=1, progress_bar=False))
    task.pipe.save(tmp_path)
    merged = mc.load(tmp_path, "cpu").generator
    after = plain_weights(task.generator.cpu())
    changes = {name: after[name] - x for name, x in base.state_dict().items() if not x.equal(after[name])}
    parts = {name.split(".")[0] for name in changes} - {"encoder", "fusion"}
    assert (
        parts > {"backbone", "head"}
        if tuning == "full"
        else parts == {"lora": {"backbone"}}.get(tuning, set())
    )
    if tuning == "lora":
        assert torch.linalg.matrix_rank(changes["backbone.blocks.0.qkv.weight"], rtol=1e-2) <= 4
    inputs, tokens = (torch.tensor([1]), torch.randn(1, 4, 32), (2, 2)), torch.tensor([[3, 1, 4, 1]])
    torch.testing.assert_close(
        *(m(tokens, m.condition(*inputs)) for m in (task.generator.cpu(), merged)), atol=0.03, rtol=2e-3
    )  # fp16


def test_the_verdict_rule():
    assert interval([1, 2, 3]) == pytest.approx((2, 2.4841), abs=1e-4)
    arms = {"a": {"f1": [52, 62.1, 72], "rmse": [9, 9, 9]}, "b": {"f1": [50, 60, 70], "rmse": [5, 5.5, 5]}}
    arms["c"] = {"f1": [49, 58, 67]}
    assert verdict(Claim("", "", "f1", "a", "b"), arms) == "reproduced"  # though the arms' intervals overlap
    assert verdict(Claim("", "", "rmse", "a", "b"), arms) == "contradicted"
    assert verdict(Claim("", "", "f1", "b", "c"), arms) == "this test cannot tell"
    assert verdict(Claim("", "", "f1", "a", "a"), arms) == "this test cannot tell"


def test_no_difference_needs_a_narrow_interval_and_a_score_that_sees_damage():
    arms = {"a": {"f1": [50, 60, 70]}, "near": {"f1": [50.1, 59.8, 70]}, "noisy": {"f1": [48, 62, 69]}}
    arms["worse"] = {"f1": [40, 50, 61]}

    def verdicts(damaged):
        scores = arms | {DAMAGED: {"f1": damaged}}
        return [verdict(Claim("", "", "f1", "a", other), scores, "a") for other in ("near", "noisy", "worse")]

    assert verdicts([30, 41, 50]) == ["no difference over 5%", "this test cannot tell", "reproduced"]
    assert verdicts([51, 58, 70]) == 3 * ["this test cannot tell"]


@pytest.mark.parametrize(
    "paper, lead", [("FID 10, 12.5", 0.2), ("697 M, 1,394 M", 0.5), ("FID lower by 2", None)]
)
def test_the_papers_lead_is_read_from_its_two_figures(paper, lead):
    assert papers_lead(Claim("", paper, "f1", "a", "b")) == pytest.approx(lead)


@given(values=st.lists(st.integers(0, 100), min_size=6, max_size=6), metric=st.sampled_from(["f1", "loss"]))
def test_swapping_the_arms_mirrors_the_lead(values, metric):
    arms = {"a": {metric: values[:3]}, "b": {metric: values[3:]}}
    (one, margin), other = (lead(Claim("", "", metric, *pair), arms) for pair in ("ab", "ba"))
    assert other == pytest.approx((-one, margin))


def test_the_offline_distance_ranks_true_scenes_first():
    known, true = (
        [mc.scene(n, (48, 48)).image for n in numbers] for numbers in (range(1000, 1128), range(64))
    )
    blurred = [image.filter(ImageFilter.GaussianBlur(1)) for image in true]
    groups = true, blurred, [Image.new("RGB", (48, 48), "#aaa")] * 4
    near, middle, far = (
        metrics.frechet_distance(*(patch_features(x).flatten(0, 1) for x in (g, known))) for g in groups
    )
    assert 2 * near < middle < far


def test_a_conflict_changes_every_shape_and_no_colour():
    scenes = [mc.scene(number) for number in range(6)]
    images, captions = [s.image for s in scenes], [s.caption for s in scenes]
    assert (asked_for(images, captions), asked_for(images, [*map(other_shapes, captions)])) == (100, 0)
    assert other_shapes(other_shapes(other_shapes(captions[0]))) == captions[0]


def test_peak_memory_counts_live_tensors_once():
    with PeakMemory() as memory:
        for _ in range(5):
            torch.ones(1000).view(10, 100).add(1)
    assert memory.peak == 8000


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_declarations_hold_at_every_budget(scale, tmp_path):
    lab = lab_in(tmp_path, scale)
    shares = [share_of(lab.data(Run()), scale, seed) for seed in range(scale.seeds)]
    assert len(set().union(*shares)) == scale.seeds * scale.scored
    for declare in EXPERIMENTS.values():
        experiment = declare(scale)
        assert all({claim.winner, claim.loser} <= set(experiment.arms) for claim in experiment.claims)
        trained = [lab.recipe(arm.model) for arm in experiment.arms.values() if isinstance(arm.model, Run)]
        assert len({recipe.generator_training.batch_tokens for recipe in trained}) <= 1
    assert ("DINOv2-B" in EXPERIMENTS["encoders"](scale).arms) == (scale.name == "gpu")


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if "photos" not in name])
def test_every_experiment_runs(name, shared_lab, tmp_path):
    experiment = EXPERIMENTS[name](SMOKE)
    if name == "encoders":  # one ViT is slow enough
        experiment = replace(experiment, arms={"ViT-S": experiment.arms["ViT-S"]}, claims=[])
    save_result(*run_experiment(shared_lab, name, experiment), tmp_path / "a.json")
    result = json.loads((tmp_path / "a.json").read_bytes())
    assert list(result["arms"]) == list(experiment.arms) and Image.open(tmp_path / "a.png").height > 48
    assert {len(values) for scores in result["arms"].values() for values in scores.values()} == {2}
    assert set(experiment.columns) <= {metric for scores in result["arms"].values() for metric in scores}
    assert all(math.isfinite(x) for claim in experiment.claims for x in lead(claim, result["arms"]))
    assert len({json.dumps(settings) for settings in result["settings"].values()}) == len(experiment.arms)
    for title, arm in experiment.arms.items():  # what was trained is what the result says
        if isinstance(arm.model, Run):
            folder = shared_lab.place(arm.model, 0, result["settings"][title]["lr"]) / "model"
            assert (
                json.loads((folder / "config.json").read_bytes())["generator"].items()
                <= result["settings"][title].items()
            )


def test_a_killed_run_resumes_to_the_same_model(tmp_path, monkeypatch, steps_taken):
    whole, broken, save = lab_in(tmp_path / "a"), lab_in(tmp_path / "b"), Pipeline.save
    run = Run(length=1.5, start=Run(("drop_control=1",)), tuning="lora")
    wanted = whole.train(run, 1)
    broken.train(run.start, 0)

    def dying(pipe, folder):
        if folder.name == "step-3":
            raise KeyboardInterrupt
        save(pipe, folder)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pipeline, "save", dying)
        broken.train(run, 1)
    steps_taken.clear()
    assert broken.train(run, 1) == wanted and steps_taken == [3, 4, 5]
    for stop in ("step-2", "step-3", "model"):
        assert same_weights(
            *(mc.load(lab.place(run, 1, wanted["rate"]) / stop).generator for lab in (whole, broken))
        )


def test_runs_are_shared_until_the_code_changes(tmp_path, monkeypatch, steps_taken):
    lab = lab_in(tmp_path)
    for run in (Run(), Run(("width=32",))):  # the same run, said in two ways
        lab.train(run, 0)
    assert len(steps_taken) == SMOKE.steps
    monkeypatch.setattr(store, "code_fingerprint", lambda: "edited")
    lab.train(Run(), 0)
    assert len(steps_taken) == 2 * SMOKE.steps


@pytest.mark.parametrize("best", runs.RATES)
def test_the_search_finds_the_best_rate(best, tmp_path, monkeypatch):
    monkeypatch.setattr(runs.Lab, "probe", lambda self, run, rate: max(rate / best, best / rate))
    monkeypatch.setattr(runs.Lab, "fit", runs.Lab.probe)
    assert lab_in(tmp_path, SCALES["laptop"]).rate(Run()) == best


def test_whole_runs_overrule_short_ones_if_they_are_clearly_better(tmp_path, monkeypatch):
    monkeypatch.setattr(runs.Lab, "probe", lambda self, run, rate: abs(rate - 0.04))
    losses = {0.04: 0.9, 0.015: 0.75, 0.006: 0.6, 0.0025: 0.595}
    monkeypatch.setattr(runs.Lab, "fit", lambda self, run, rate: losses[rate])
    assert lab_in(tmp_path, SCALES["laptop"]).rate(Run()) == 0.006


def test_a_probe_learns_and_a_slower_arm_gets_fewer_steps(tmp_path, monkeypatch):
    lab, slow = lab_in(tmp_path, replace(SMOKE, steps=80)), Run(("fusion=prefilling",), as_long_as=Run())
    assert lab.probe(Run(), 0.015) < lab.probe(Run(), 1e-6) - 0.2
    assert lab.fit(Run(length=0.25), 0.015) < lab.fit(Run(length=0.25), 1e-6) - 0.2
    monkeypatch.setattr(runs.Lab, "cost", lambda self, run, seed: {"step_ms": 20 if run.settings else 10})
    assert lab.steps(slow) == 40


def test_the_command_writes_its_results_and_spares_those_of_another_budget(command):
    code, output, _ = command("experiment", "order", "--budget", "smoke")
    path = Path("data/results/order.json")
    assert code == 0 and "Verdict" in output and json.loads(path.read_bytes())["seeds"] == [0, 1]
    path.write_bytes(kept := (ROOT / path).read_bytes())
    assert command("experiment", "order", "--budget", "smoke")[0] == 0
    assert path.read_bytes() == kept and Path("data/results/smoke/order.json").exists()


@pytest.mark.parametrize(
    "line, hint",
    [
        ("fussion", "fusion"),
        ("order --budget huge", "laptop"),
        ("decoding-vs-prefilling-photos --photos nowhere", "not a folder"),
        ("decoding-vs-prefilling-photos --photos .", "Add photos"),
        ("order --out .", "not an experiment's result"),
    ],
)
def test_the_commands_mistakes(command, line, hint):
    Path("order.json").write_text("my notes")
    for number in range(4):
        mc.scene(number).image.save(f"{number}.png")
    code, _, errors = command("experiment", *line.split())
    assert code == 2 and hint in errors and not Path("data").exists() and not Path("runs").exists()


@pytest.mark.parametrize(
    "name", [*EXPERIMENTS, *sorted(x.stem for x in ROOT.glob("data/results/*-photos.json"))]
)
def test_the_stored_results_are_those_of_todays_declarations(name, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT / "notebooks")
    result, lab = report.read_result(name), lab_in(tmp_path, SCALES["laptop"])
    arms = report.declared(result).arms
    assert result["budget"] == asdict(lab.scale) and list(result["arms"]) == list(arms)
    for title, arm in arms.items():
        wanted = {"sampling": asdict(arm.sampling), "sizes": [lab.scale.size(shape) for shape in arm.shapes]}
        if isinstance(arm.model, Run) and arm.model.method == "tokenizer":
            recipe = lab.recipe(arm.model)
            wanted |= asdict(recipe.tokenizer_training) | {"tokenizer": asdict(recipe.tokenizer)}
        elif isinstance(arm.model, Run):
            recipe = lab.recipe(arm.model).changed([f"lr={result['settings'][title]['lr']}"])
            wanted |= asdict(recipe.generator) | asdict(recipe.generator_training)
        wanted = json.loads(json.dumps(wanted))
        assert result["settings"][title]["sampling"].pop("prompt_guidance", 1) == 1
        assert all(wanted[key] == value for key, value in result["settings"][title].items() if key in wanted)
        assert {len(values) for values in result["arms"][title].values()} == {3}


def test_docs_and_lessons_show_the_stored_results(monkeypatch):
    monkeypatch.chdir(ROOT)
    path, text = results_page()
    assert path.read_text("utf-8") == text, "run `make results`"
    shown = 0
    for lesson in ROOT.glob("notebooks/*.ipynb"):
        for cell in json.loads(lesson.read_bytes())["cells"]:
            for name in re.findall(r'^stored\("(.*?)"', "".join(cell["source"]), re.MULTILINE):
                texts = ["".join(out.get("data", {}).get("text/markdown", "")) for out in cell["outputs"]]
                assert tables(name) in texts, f"run `make lessons` for {lesson.name}"
                shown += 1
    assert shown >= 5


def test_a_guess_is_ranked(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    arms = report.read_result("order")["arms"]
    for guess in (max(arms, key=lambda arm: sum(arms[arm]["f1"])), "nothing"):
        stored("order", guess, pictures=False)
    assert re.findall(r"number \d|not one of", capsys.readouterr().out) == ["number 1", "not one of"]


def test_the_tables_can_be_printed_to_a_windows_console(command, monkeypatch):
    monkeypatch.setattr(
        sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    )
    assert command("experiment", "order", "--budget", "smoke")[0] == 0
    assert b"Verdict" in console.buffer.getvalue()


def test_an_experiment_on_photos_has_a_damaged_arm_and_shows_no_photo(photos, tmp_path, monkeypatch):
    """DINOv2 is swapped for features that need no download."""
    monkeypatch.setattr(scoring, "dino", lambda device: lambda images: patch_features(images)[:, :1])
    monkeypatch.setattr(runner, "dinov2", lambda device: None)
    monkeypatch.setattr(runner, "labelled", lambda rows, zoom: list(rows))
    data = open_dataset(photos)
    data.train, data.held_out = [*range(0, 40, 3), *range(1, 40, 3)][::-2], range(2, 40, 3)
    lab = replace(lab_in(tmp_path), photos=data)
    for name in ("multi-resolution-photos", "frido-scales-photos", "frido-tokenizer-photos"):
        experiment = catalogue.EXPERIMENTS[name](SMOKE)
        result, shown = run_experiment(lab, name, experiment)
        assert shown == list(experiment.arms) and len(report.claim_rows(result)) == len(experiment.claims)
        assert result["settings"][DAMAGED]["steps"] < result["settings"][experiment.sound]["steps"] / 2
        assert {*experiment.columns, "kernel_distance_real"} <= result["arms"][DAMAGED].keys()


def test_the_kernel_distance_has_no_bias_for_small_samples():
    torch.manual_seed(0)
    alike = [kernel_distance(torch.randn(4, 8), torch.randn(30, 8)) for _ in range(2000)]
    assert abs(mean(alike)) < 0.03 and kernel_distance(torch.randn(200, 8) + 0.5, torch.randn(200, 8)) > 0.5

"""Frido's scores and experiments, and the bundled model's promises."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from helpers import ROOT
from PIL import ImageFilter, ImageOps

import minicontrolar as mc
from minicontrolar.datasets import Scenes
from minicontrolar.experiments import report, runs, store
from minicontrolar.experiments.design import SCALES
from minicontrolar.experiments.frido import EXPERIMENTS, pyramid
from minicontrolar.experiments.runner import run_experiment
from minicontrolar.metrics import agreement, evaluation, judge, realism
from minicontrolar.metrics.judge import Sighting
from minicontrolar.metrics.scores import Reference, bootstrap, measured, object_scores


@pytest.fixture(scope="module")
def frido():
    return mc.load("frido", "cpu")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return runs.Lab(SCALES["smoke"], store.Store(tmp_path_factory.mktemp("runs")), torch.device("cpu"))


def test_box_ap_ranks_by_confidence_and_counts_a_box_once():
    here, there = (0, 0, 0.4, 0.4), (0.5, 0.5, 1, 1)
    wanted = [[("red cube", here)], [("red cube", there), ("blue cube", here)]]
    readings = [Sighting(None, None, 2 * wanted[0], [0.9, 0.8]), Sighting(None, None, wanted[1][:1], [0.7])]
    found = [agreement.detections(*pair) for pair in zip(readings, wanted)]
    assert agreement.box_ap(found, wanted) == pytest.approx(100 * ((1 + 2 / 3) / 2 + 0) / 2)


def test_the_inception_style_score_counts_sure_classes():
    assert realism.inception_style_score(torch.eye(4)) == pytest.approx(4)
    assert realism.inception_style_score(torch.eye(4)[[0, 0, 0]]) == pytest.approx(1)


def test_a_collapsed_model_has_precision_and_no_recall():
    real = torch.randn(200, 4, generator=torch.manual_seed(0))
    collapsed = 0.01 * real
    assert realism.covered(collapsed, real).all() and not realism.covered(real, collapsed).any()


def test_the_bootstrap_matches_the_standard_error():
    values = np.random.default_rng(1).normal(size=400)
    low, high = bootstrap(lambda picks: values[picks].mean(), 400)
    assert low < values.mean() < high and high - low == pytest.approx(2 * 1.96 / 20, rel=0.25)
    assert bootstrap(lambda picks: 100 * (picks > 0).mean(), 50)[1] == 100


def test_true_scenes_score_best():
    data = Scenes()
    examples, others = (data.examples(part[:48], (64, 64)) for part in (data.held_out, data.train))
    real = [example.image for example in examples]

    def scores(images):
        found = object_scores(images, examples, "layout")
        found |= object_scores(images, examples, "graph")
        found |= Reference(others, judge.patch_features).scores(images, examples, boxes=True)
        return measured(found, 48)

    true, wrong, blurred = map(
        scores, (real, real[::-1], [x.filter(ImageFilter.GaussianBlur(2)) for x in real])
    )
    for name in ("objects", "shapes", "box_ap", "exact", "exact_of_two", "relations"):
        assert true[name] > 95 and wrong[name] < 25
    assert 2 * true["distance"] < blurred["distance"] and 2 * true["crop_distance"] < wrong["crop_distance"]
    assert true["precision"] > blurred["precision"] > scores([*map(ImageOps.invert, real)])["precision"] + 30


@pytest.mark.parametrize(
    "kind, floors",
    [
        ("layout", {"objects": 90, "shapes": 85}),
        ("text", {"exact_of_two": 80}),
        ("labels", {"exact_of_two": 80}),
        ("graph", {"exact_of_two": 80, "relations": 80}),
    ],
)
def test_the_bundled_model_draws_what_is_asked_for(frido, kind, floors):
    examples = [e for e in Scenes().examples(range(70), (64, 64)) if len(e.layout()) == 2]
    made = frido.generate_for(Scenes(), examples, kind, range(len(examples)))
    scores = measured(object_scores(made, examples, kind), len(made))
    assert all(scores[name] >= floor for name, floor in floors.items()), scores


def test_reranking_raises_the_score_that_it_ranks_by(frido):
    poor = dict(count=12, realism=False, kind="labels", steps=2, guidance=1)
    one, six = (evaluation.evaluate(frido, Scenes(), best_of=best_of, **poor)["exact"] for best_of in (1, 6))
    assert six > one


def test_the_command_gives_each_score_an_interval(command):
    code, output, _ = command("evaluate", "--model", "frido", "--data", "scenes", "--count", 6, "--json")
    scores = json.loads(output)
    assert code == 0 and {"objects", "box_ap", "distance", "crop_distance", "recall", "psnr"} < {
        *scores["intervals"]
    }
    assert all(low - 1e-6 <= scores[name] <= high + 1e-6 for name, (low, high) in scores["intervals"].items())
    assert scores["psnr"] > scores["psnr_scale_0"] > 25 and "Scale 1" in evaluation.table(scores)


def test_the_pyramids_have_equal_bits_and_cells(tmp_path):
    lab = runs.Lab(SCALES["laptop"], store.Store(tmp_path), torch.device("cpu"))
    for scales in (1, 2, 3):
        recipe = lab.recipe(pyramid(scales, lab.scale).model)
        cells, how = np.array([9, 36, 144][-scales:]), recipe.generator_training
        assert cells.sum() * np.log2(recipe.tokenizer.codes) == pytest.approx(1440, rel=0.001)
        assert cells @ (how.batch * how.finer ** np.arange(scales)) == pytest.approx(1728, rel=0.025)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_runs_and_is_stored_as_declared(name, lab, tmp_path, monkeypatch):
    experiment = EXPERIMENTS[name](lab.scale)
    result, _ = run_experiment(lab, name, experiment)
    assert set(experiment.columns) <= {metric for scores in result["arms"].values() for metric in scores}
    assert len(report.claim_rows(result)) == len(experiment.claims)

    monkeypatch.chdir(ROOT)
    stored, laptop = report.read_result(name), runs.Lab(SCALES["laptop"], lab.store, lab.device)
    for title, arm in report.declared(stored).arms.items():
        recipe, settings = laptop.recipe(arm.model), stored["settings"][title]
        wanted = {"tokenizer": asdict(recipe.tokenizer), "sampling": asdict(arm.sampling)}
        wanted |= (
            {}
            if arm.model.method == "tokenizer"
            else asdict(recipe.generator) | asdict(recipe.generator_training)
        )
        wanted = json.loads(json.dumps(wanted))
        assert {"tokenizer", "sampling", "steps"} < settings.keys() and all(
            wanted.get(key, x) == x for key, x in settings.items()
        )
        assert {len(values) for values in stored["arms"][title].values()} == {3}

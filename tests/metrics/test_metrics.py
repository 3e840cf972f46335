import numpy as np
import pytest
import torch
from PIL import Image

import minicontrolar as mc
from minicontrolar import metrics
from minicontrolar.datasets import Scenes
from minicontrolar.metrics import edge_f1, frechet_distance, psnr
from minicontrolar.metrics.agreement import box_iou
from minicontrolar.metrics.evaluation import evaluate, table
from minicontrolar.metrics.realism import dinov2, vote


def row(*values):
    return Image.fromarray(np.uint8([values]))


def test_f1_and_psnr_by_hand():
    assert edge_f1(row(255, 255, 255, 0), row(255, 0, 0, 0)) == 50
    assert edge_f1(row(0, 0), row(0, 0)) == 0
    assert psnr(row(0, 0, 0, 0), row(0, 0, 0, 51)) == pytest.approx(20)


@pytest.mark.parametrize("count", [4, 200])
def test_frechet_distance_matches_its_formula(count):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(count, 6)) @ rng.normal(size=(6, 6)), rng.normal(1, 2, (50, 6))
    x, y = np.cov(a.T), np.cov(b.T)
    overlap = np.sqrt(np.linalg.eigvals(x @ y).real.clip(0)).sum()
    wanted = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(x + y) - 2 * overlap
    assert frechet_distance(torch.tensor(a), torch.tensor(b)) == pytest.approx(wanted, rel=1e-5)


def test_the_majority_outvotes_the_single_nearest():
    reference = torch.tensor([[1, 0.0]] + [[1, 0.2]] * 9 + [[-1, 0]] * 20)
    assert vote(torch.tensor([[1, 0.0]]), reference, torch.tensor([0] + [1] * 9 + [2] * 20)).tolist() == [1]


def test_realism_exposes_a_broken_model():
    pipe, data = mc.load("scenes-tiny", "cpu"), Scenes(24)
    try:
        dinov2(pipe.device)
    except mc.InputError as error:
        pytest.skip(str(error))
    good = evaluate(pipe, data, (48, 48), count=12)
    pipe.generator.head.weight.data.zero_()
    noise = evaluate(pipe, data, (48, 48), count=12)
    assert good["dino_distance_real"] < good["dino_distance"] < noise["dino_distance"]
    assert good["f1"] > good["f1_wrong_control"] + 40 > noise["f1"]
    assert f"{good['dino_distance_real']:.1f}" in table(good)


def grey(rows):
    return Image.fromarray(np.array(rows, np.uint8))


def test_map_scores_on_cases_worked_by_hand():
    assert metrics.rmse(grey([[0, 255]]), grey([[3, 251]])) == pytest.approx(12.5**0.5)
    found, wanted = [grey([[0, 1, 1, 1]]), grey([[0, 2]])], [grey([[0, 0, 1, 1]]), grey([[0, 255]])]
    assert metrics.mean_iou(found, wanted) == pytest.approx(100 * 2 / 3)
    assert box_iou((0, 0, 2, 2), (1, 1, 3, 3)) == 1 / 7 and box_iou((0, 0, 1, 1), (2, 2, 3, 3)) == 0
    assert metrics.roughness([grey([[0, 10], [30, 40]]), grey([[5, 5], [5, 5]])]) == 3
    flat = [Image.new("L", (12, 12), value) for value in (50, 100)]
    assert metrics.ssim(*flat) == pytest.approx(100 * (10_000 + 2.55**2) / (12_500 + 2.55**2))

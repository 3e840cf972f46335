"""The teacher's loss, with a stand-in for DINOv2 that needs no download."""

import torch
import torch.nn.functional as F
from helpers import new_task, random_generator

from minicontrolar.orders import wavefront
from minicontrolar.training import Budget, generator, train
from minicontrolar.variants.teacher import WIDTH, Pupil


def test_each_slot_is_asked_for_the_features_of_the_cell_that_it_predicts():
    pupil, plan, features = Pupil(random_generator()), wavefront(3, 4), torch.randn(1, WIDTH, 3, 4)
    pupil.of_slots = pupil.of_control = torch.nn.Identity()
    by_cell, controlled = features.flatten(2).mT, torch.ones(1)
    assert pupil(by_cell[:, plan.cells], by_cell, features, plan, controlled) < 1e-5
    assert pupil(by_cell, by_cell, features, plan, controlled) > 0.3


def test_the_pupil_learns_and_is_no_part_of_the_model(monkeypatch):
    def colours(pixels, grid):
        return F.adaptive_avg_pool2d(pixels, grid).repeat(1, WIDTH // 3, 1, 1)

    monkeypatch.setattr(generator, "teacher_features", colours)
    task = new_task("generator", teacher=1.0)
    before = task.aids.pupil.of_slots[1].weight.clone()
    list(train(task, Budget(3), reports=1, progress_bar=False))
    assert not task.aids.pupil.of_slots[1].weight.equal(before)
    assert task.generator.state_dict().keys() == new_task("generator").generator.state_dict().keys()

"""Lesson 16."""

import torch

from .tools import Answer, exercise, expect, fixed


@exercise("16.1")
def slots_in_a_pass(answer: int) -> None:
    expect(answer, 68, "Count the tokens before it, and do not forget the slot that reads the class.")


@exercise("16.2")
def dropped_by_picture(drop_control: Answer) -> None:
    control, keep = fixed(3, 3, 3), torch.tensor([True, False, True])
    wanted = torch.stack([control[0], torch.zeros(3, 3), control[2]])
    expect(drop_control(control.clone(), keep), wanted, "`keep` belongs to the first axis, the pictures.")


@exercise("16.3")
def inputs_come_one_late(inputs_for: Answer) -> None:
    start, embedded = fixed(2, 1, 3), fixed(2, 4, 3)
    expect(inputs_for(start, embedded), torch.cat([start, embedded[:, :3]], 1), "What should slot 0 read?")

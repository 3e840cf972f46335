"""One check for each exercise. Each tries small fixed inputs, and raises `Wrong` with a hint."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..controls import extract_control
from ..datasets.scenes import scene
from ..metrics import edge_f1

Answer = Callable[..., Any]
CHECKS: dict[str, Answer] = {}


class Wrong(Exception):
    pass


def exercise(name: str) -> Callable[[Answer], Answer]:
    return lambda function: CHECKS.setdefault(name, function)


def expect(got: Any, wanted: Any, hint: str) -> None:
    got, wanted = (torch.as_tensor(value).detach().cpu().double() for value in (got, wanted))
    if got.shape != wanted.shape:
        raise Wrong(f"The result has shape {tuple(got.shape)}, and should have {tuple(wanted.shape)}. {hint}")
    if not torch.allclose(got, wanted, atol=1e-4):
        raise Wrong(hint)


def fixed(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@exercise("00.1")
def shifted_line(answer: float) -> None:
    expect(answer, 0, "Count the pixels that are lit in both maps.")


@exercise("00.2")
def near_recall(recall: Answer) -> None:
    def dots(*places: tuple[int, int]) -> np.ndarray:
        return np.array([[(r, c) in places for c in range(9)] for r in range(6)])

    wanted = dots((1, 1), (4, 6))
    expect(recall(wanted.copy(), wanted.copy()), 1, "A map finds all of its own pixels. Return a fraction.")
    expect(recall(wanted.copy(), dots((1, 2), (3, 6))), 1, "A pixel one step away counts as found.")
    expect(recall(wanted.copy(), dots((0, 0), (5, 7))), 1, "Diagonal neighbours count too.")
    expect(recall(wanted.copy(), dots((1, 3))), 0, "Two steps away is too far.")
    expect(recall(wanted.copy(), dots((1, 1), (1, 2), (2, 1))), 0.5, "Count wanted pixels, each once.")
    expect(recall(dots((0, 0)), dots((5, 0), (0, 8))), 0, "The picture does not wrap around at its borders.")


@exercise("00.3")
def edges_after_resizing(small_edges: Answer) -> None:
    photo, size = scene(4, (256, 192)).image, (64, 48)
    edges = small_edges(photo, size)
    expect(edges.size, size, "Return a map of the size asked for.")
    if edge_f1(edges, extract_control(photo, "canny", size)) < 60:
        raise Wrong("Look at the result. What happens to a line one pixel wide when a picture shrinks?")


@exercise("01.1")
def token_count(answer: int) -> None:
    expect(answer, 18 * 13, "A patch that is only partly inside the picture still needs a token.")


@exercise("01.2")
def effective_codes(perplexity: Answer) -> None:
    expect(perplexity(torch.tensor([0, 1, 2, 3])), 4, "Four codes used equally should give 4.")
    expect(
        perplexity(torch.tensor([7, 7, 7])),
        1,
        "One code should give 1. Unused codes add nothing: 0 log 0 = 0.",
    )
    expect(perplexity(torch.tensor([5, 5, 2, 9])), 8**0.5, "Uneven use counts for less than even use.")


@exercise("01.3")
def straight_through(bridge: Answer) -> None:
    z, code = fixed(2, 5, 3).unbind()
    z, code = z.clone().requires_grad_(), code.clone().requires_grad_()
    result = bridge(z, code)
    expect(result, code, "In the forward pass, the decoder must get the code's value.")
    if result.requires_grad:
        result.sum().backward()
    for tensor, slope in ((z, 1), (code, 0)):
        gradient = torch.zeros(5, 3) if tensor.grad is None else tensor.grad
        expect(
            gradient, torch.full((5, 3), slope), "The whole gradient must reach z, and none of it the code."
        )


@exercise("02.1")
def slots_without_cache(answer: int) -> None:
    expect(answer, 64 * 65 // 2, "The first pass runs 1 slot, the second 2, and the last 64.")


@exercise("02.2")
def min_p(keep: Answer) -> None:
    logits = torch.tensor([[0.5, 0.3, 0.15, 0.05], [0.22, 0.28, 0.24, 0.26]]).log() + torch.tensor(
        [[3], [-2]]
    )
    for p, kept in ((0.4, [[1, 1, 0, 0], [1, 1, 1, 1]]), (0.9, [[1, 0, 0, 0], [0, 1, 0, 1]])):
        wanted = logits.masked_fill(torch.tensor(kept) == 0, -torch.inf).softmax(-1)
        hint = "Compare each probability with p times the largest in its own row, and drop by setting -inf."
        expect(keep(logits.clone(), p).softmax(-1), wanted, hint)


@exercise("02.3")
def guidance(guide: Answer) -> None:
    c, u = fixed(2, 3, 5).unbind()
    expect(guide(c.clone(), u.clone(), 1.0), c, "Guidance 1 must be the plain conditional model.")
    expect(guide(c.clone(), u.clone(), 0.0), u, "Guidance 0 must be the unconditional model.")
    expect(guide(c.clone(), u.clone(), 3.0), 3 * c - 2 * u, "Larger values continue along the same line.")


@exercise("03.1")
def predictions_moved(answer: int) -> None:
    expect(answer, 24 - 15, "Which number does that cell have? Does its own prediction count?")


@exercise("03.2")
def local_strength(add: Answer) -> None:
    (x, control), strength = fixed(2, 2, 6, 4).unbind(), torch.tensor([[1, 1, 0], [0.5, 0, 0]])
    expect(add(x.clone(), control.clone(), torch.ones(2, 3)), x + control, "Strength 1 everywhere is Eq. 4.")
    expect(add(x.clone(), control.clone(), torch.zeros(2, 3)), x, "Strength 0 must leave x alone.")
    wanted = x + control * torch.tensor([1, 1, 0, 0.5, 0, 0])[:, None]
    expect(
        add(x.clone(), control.clone(), strength), wanted, "Slot k takes the strength of cell k, row by row."
    )


@exercise("03.3")
def control_order(as_sequence: Answer) -> None:
    features = fixed(2, 4, 2, 3)
    hint = "Control token 1 must describe the cell to the right of the first, as image token 1 does."
    expect(as_sequence(features.clone()), features.flatten(2).transpose(1, 2), hint)

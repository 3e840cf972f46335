"""The checks of lessons 12 to 14."""

import torch

from .tools import Answer, Wrong, exercise, expect, fixed


@exercise("12.1")
def pyramid_tokens(answer: int) -> None:
    expect(answer, 6 * 4 + 12 * 8 + 24 * 16, "Each scale has a whole grid of its own. Add them up.")


@exercise("12.2")
def residual_pyramid(split: Answer) -> None:
    coarse, fine = split(torch.tensor([[1.0, 3, 0, 0], [5, 7, 0, 8]]))
    expect(coarse, [[4, 2]], "A coarse cell is the mean of its four fine ones.")
    expect(
        fine, [[-3, -1, -2, -2], [1, 3, -2, 6]], "The fine scale holds only what the coarse one leaves out."
    )


@exercise("12.3")
def nearest_neighbour(enlarge: Answer) -> None:
    wanted = [[1, 1, 2, 2, 3, 3]] * 2 + [[4, 4, 5, 5, 6, 6]] * 2
    expect(
        enlarge(torch.tensor([[1, 2, 3], [4, 5, 6]])),
        wanted,
        "Print it for a small grid. Where is each cell?",
    )


@exercise("13.1")
def velocity_in_pure_noise(answer: float) -> None:
    expect(answer, -2, "Put 0 for the alpha_bar share into the equation for v. Which term is left?")


@exercise("13.2")
def step_from_noise(step: Answer) -> None:
    clean, noise = fixed(2, 5)
    for alpha_bar, next_alpha_bar in ((0.36, 0.64), (0.1, 1.0)):
        noisy, wanted = (k**0.5 * clean + (1 - k) ** 0.5 * noise for k in (alpha_bar, next_alpha_bar))
        hint = "Solve the forward equation for the clean vectors, then mix them with the same noise again."
        expect(step(noisy, noise.clone(), alpha_bar, next_alpha_bar), wanted, hint)


@exercise("13.3")
def steady_variance(mix: Answer) -> None:
    found = mix(torch.tensor([1.0, 0]), torch.tensor([0.0, 1]), 0.36)
    expect(found, [0.6, 0.8], "Measure the result's variance halfway. It should be 1 at every time.")


@exercise("14.1")
def corner_token(answer: int) -> None:
    expect(answer, 16 * 15 + 6, "The row comes from y, and both are scaled by n - 1.")


@exercise("14.2")
def mirrored_condition(mirror: Answer) -> None:
    graph = [("a", "left of", "b"), ("b", "behind", "c"), ("c", "right of", "a")]
    layout, links = mirror([("a", (0.1, 0.2, 0.4, 0.7))], list(graph))
    expect(
        layout[0][1], (0.6, 0.2, 0.9, 0.7), "The old right side is the new left one, so x0 stays below x1."
    )
    opposite = {"left of": "right of", "right of": "left of", "behind": "behind"}
    for (a, relation, b), link in zip(graph, [*map(tuple, links), None, None, None]):
        if link not in [(a, opposite[relation], b), *[(b, relation, a)] * (relation != "behind")]:
            raise Wrong("A mirror swaps left and right, and leaves what is behind behind.")


@exercise("14.3")
def box_overlap(iou: Answer) -> None:
    expect(iou((0, 0, 2, 2), (1, 0, 3, 2)), 1 / 3, "Count the shared area once in the union.")
    for far in ((2, 2, 3, 3), (2, 0, 3, 1), (0, 2, 1, 3)):
        expect(iou((0, 0, 1, 1), far), 0, "Try boxes that do not touch: side by side, and corner to corner.")

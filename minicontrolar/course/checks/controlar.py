"""The checks of lessons 00 to 11."""

import numpy as np
import torch

from ...controls import extract_control
from ...datasets.scenes import scene
from ...metrics import edge_f1
from .tools import Answer, Wrong, exercise, expect, fixed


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
    expect(
        perplexity(torch.tensor([1] * 9 + [4])), 0.9**-0.9 * 0.1**-0.1, "Weigh each logarithm by its share."
    )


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


@exercise("04.1")
def prefilled_pairs(answer: int) -> None:
    expect(answer, 12 * 13 // 2, "There are 12 slots. The first sees one, the second two, and so on.")


@exercise("04.2")
def open_prefix(may_see: Answer) -> None:
    hint = "Control slots see all control slots and no others. Image slots see themselves and all before."
    expect(may_see(2), [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]], hint)
    expect(torch.as_tensor(may_see(3)).sum(1), [3, 3, 3, 4, 5, 6], hint)


@exercise("04.3")
def outputs_after_the_prefix(image_outputs: Answer) -> None:
    for n in (3, 5):
        outputs = fixed(2, 2 * n, 4)
        expect(image_outputs(outputs), outputs[:, n:], "Which slot holds the class? It predicts token 0.")


@exercise("05.1")
def aligned_size(answer: tuple[int, int]) -> None:
    expect(answer, (24 * 14, 16 * 14), "Count the image tokens along each side. Each needs one patch.")


@exercise("05.2")
def patches_in_rows(patches: Answer) -> None:
    hint = "Patches go row by row, and so do the pixels within one."
    expect(patches(torch.arange(8.0).view(2, 4), 2), [[0, 1, 4, 5], [2, 3, 6, 7]], hint)
    control = fixed(6, 9)
    expect(patches(control, 3), torch.nn.functional.unfold(control[None], 3, stride=3).T, hint)


@exercise("05.3")
def no_class_token(control_tokens: Answer) -> None:
    outputs = fixed(2, 7, 4)
    expect(control_tokens(outputs, 6), outputs[:, 1:], "Where does a ViT put its class token?")


@exercise("06.1")
def lora_weights(answer: int) -> None:
    expect(answer, 4 * 768 + 2304 * 4, "A is (rank, inputs), and B is (outputs, rank).")


@exercise("06.2")
def paired_margin(margin: Answer) -> None:
    hint = "Subtract seed by seed. Then take 4.303 times the sample standard deviation, over the root of 3."
    expect(
        round(np.asarray(margin(np.array([51.0, 62, 73]), np.array([50.0, 60, 70]))).item(), 2), 2.48, hint
    )
    expect(round(np.asarray(margin(np.array([5.0, 9, 2]), np.array([4.0, 8, 1]))).item(), 2), 0, hint)


@exercise("06.3")
def lora_can_learn(new_lora: Answer) -> None:
    a, b = (factor.detach().requires_grad_() for factor in new_lora(6, 5, 2))
    expect([*a.shape, *b.shape], [2, 5, 6, 2], "A is (rank, inputs), and B is (outputs, rank).")
    rank = max(torch.linalg.matrix_rank(factor.detach()) for factor in (a, b))
    expect(
        rank != 1, True, "Equal rows get equal gradients, so they stay equal. How is that usually avoided?"
    )
    expect(b @ a, torch.zeros(6, 5), "Training must start from the pretrained weights.")
    (b @ a * fixed(6, 5)).sum().backward()
    expect(bool(a.grad.any() or b.grad.any()), True, "Write down the gradient of BA for A, and for B.")


@exercise("07.1")
def blend_share(answer: float) -> None:
    expect(answer, 0.6 * 0.2 / 0.8, "Find its share of the blend, then scale by the largest strength.")


@exercise("07.2")
def pooled_iou(miou: Answer) -> None:
    wanted, found = np.array([[[0, 0, 1, 1]], [[0, 0, 0, 3]]]), np.array([[[0, 1, 1, 1]], [[0, 0, 0, 0]]])
    expect(miou(wanted.copy(), wanted.copy()), 1, "Equal masks score 1. Label 2 occurs nowhere: skip it.")
    expect(
        miou(found.copy(), wanted.copy()),
        (4 / 6 + 2 / 3 + 0) / 3,
        "Pool all masks first, then average over labels.",
    )
    expect(
        miou(wanted.copy(), found.copy()), (4 / 6 + 2 / 3 + 0) / 3, "A label that is only found counts too."
    )


@exercise("07.3")
def strength_after_projection(weaken: Answer) -> None:
    control, project = fixed(2, 3, 4), torch.tanh
    expect(weaken(control.clone(), project, 1.0), project(control), "Strength 1 is the plain projection.")
    expect(weaken(control.clone(), project, 0.5), project(control) / 2, "The projection is not linear.")


@exercise("08.1")
def tallest_picture(answer: int) -> None:
    expect(answer, 4 * (768 // 28), "Count in tokens of 4 pixels, and only whole rows.")


@exercise("08.2")
def sizes_in_budget(shapes: Answer) -> None:
    hint = "Return every (rows, columns) whose product is at most the budget. Both ends are included."
    for low, high, budget in ((2, 4, 8), (3, 7, 30)):
        sides = range(low, high + 1)
        wanted = [(r, c) for r in sides for c in sides if r * c <= budget]
        expect(sorted([*map(int, pair)] for pair in shapes(low, high, budget)), wanted, hint)


@exercise("08.3")
def true_positions(positions: Answer) -> None:
    for rows, columns in ((3, 3), (2, 5), (4, 3)):
        wanted = [(r, c) for r in range(rows) for c in range(columns)]
        expect(
            positions(rows, columns),
            wanted,
            "Print it for 2 rows of 5. After how many tokens does a row end?",
        )


@exercise("09.1")
def claimed_position(answer: tuple[int, int]) -> None:
    expect(answer, divmod(3 * 20 + 7, 16), "Number the cell along rows of 20, then lay it on rows of 16.")


@exercise("09.2")
def reflow_tokens(reflow: Answer) -> None:
    tokens = torch.arange(12).view(3, 4)
    expect(reflow(tokens.clone(), 6), torch.arange(12).view(2, 6), "Keep the tokens' order, row by row.")
    expect(
        reflow(tokens.clone(), 5), torch.arange(10).view(2, 5), "Drop the tokens of an unfinished last row."
    )


@exercise("09.3")
def ramp_ends(ramp: Answer) -> None:
    for rows, columns in ((2, 16), (3, 6), (1, 21)):
        wanted = torch.linspace(1, 0, columns).expand(rows, -1)
        expect(ramp(rows, columns), wanted, "Look at the last column for several widths. Is it always 0?")


@exercise("10.1")
def memory_left(answer: float) -> None:
    expect(answer, 0.5**3, "Each later slot multiplies the state by exp(decay) once.")


@exercise("10.2")
def unrolled(influence: Answer) -> None:
    wanted = [[1, 0, 0], [0.5, 1, 0], [0.05, 0.1, 1]]
    hint = "Entry (i, j) is the product of keep[j + 1] to keep[i]: 1 on the diagonal, and 0 above it."
    expect(influence(torch.tensor([0.9, 0.5, 0.1])), wanted, hint)


@exercise("10.3")
def causal_convolution(convolve: Answer) -> None:
    x, taps = torch.tensor([1.0, 0, 0, 0, 2]), torch.tensor([1.0, 10, 100])
    expect(convolve(x, taps), [100, 10, 1, 0, 200], "Change the last input. Which outputs move?")


@exercise("11.1")
def wavefront_passes(answer: int) -> None:
    expect(answer, 16 + 48 - 1, "The last cell is (15, 47), and the first pass is number 0.")


@exercise("11.2")
def slanted_steps(steps: Answer) -> None:
    hint = "Cell (r, c) must come after its left, upper and upper-right neighbours, and as early as it can."
    expect(steps(2, 4), [[0, 1, 2, 3], [2, 3, 4, 5]], hint)
    expect(steps(3, 2), [[0, 1], [2, 3], [4, 5]], hint)


@exercise("11.3")
def filled_cache(attend: Answer) -> None:
    query, (keys, values) = fixed(4), fixed(2, 6, 4)
    keys[3:], values[3:] = 0, 0
    wanted = (keys[:3] @ query / 2).softmax(0) @ values[:3]
    expect(attend(query, keys.clone(), values.clone(), 3), wanted, "What weight does a key of zeros get?")

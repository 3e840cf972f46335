import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from helpers import ROOT, new_task, same_weights

import minicontrolar as mc
from minicontrolar import course
from minicontrolar.course.checks import CHECKS
from minicontrolar.course.exercises import check
from minicontrolar.pipeline.folders import fingerprint
from minicontrolar.recipes import RECIPES
from minicontrolar.training import Budget, loop

LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)

PLAUSIBLE_MISTAKES = {
    "00.1": 50,
    "00.2": lambda wanted, found: (found | np.roll(found, 1, 0) | np.roll(found, -1, 1))[wanted].mean(),
    "00.3": lambda photo, size: mc.extract_control(photo).resize(size, 0),
    "01.1": 17 * 12,
    "01.2": lambda tokens: len(tokens.unique()),
    "01.3": lambda z, code: code + z - z.detach(),
    "02.1": 64 * 64,
    "02.2": lambda logits, p: logits.masked_fill(
        logits.softmax(-1) < p * logits.softmax(-1).max(), -torch.inf
    ),
    "02.3": lambda conditional, unconditional, guidance: unconditional + guidance * conditional,
    "03.1": 8,
    "03.2": lambda x, control, strength: x + strength.T.reshape(-1, 1) * control,
    "03.3": lambda features: features.reshape(len(features), -1, features.shape[1]),
    "04.1": 21,
    "04.2": lambda n: torch.ones(2 * n, 2 * n).tril(),
    "04.3": lambda outputs: outputs[:, : outputs.shape[1] // 2],
    "05.1": (98, 70),
    "05.2": lambda control, side: control.reshape(-1, side * side),
    "05.3": lambda outputs, n: outputs[:, 1:n],
    "06.1": 2 * 4 * 768,
    "06.2": lambda a, b: 4.303 * (a - b).std() / 3**0.5,
    "06.3": lambda outputs, inputs, rank: (torch.ones(rank, inputs), torch.ones(outputs, rank)),
    "07.1": 0.25,
    "07.2": lambda found, wanted: (found == wanted).mean(),
    "07.3": lambda control, project, strength: strength * project(strength * control),
    "08.1": 109,
    "08.2": lambda low, high, budget: [
        (r, c) for r in range(low, high) for c in range(low, high) if r + c <= budget
    ],
    "08.3": lambda rows, columns: torch.cartesian_prod(torch.arange(columns), torch.arange(rows)),
    "09.1": (3, 7),
    "09.2": lambda tokens, columns: tokens[:, :columns],
    "09.3": lambda rows, columns: 1 - torch.arange(columns).expand(rows, -1) / columns,
    "10.1": 0.5**4,
    "10.2": lambda keep: keep.cumprod(0)[:, None] / keep.cumprod(0),
    "10.3": lambda x, taps: np.convolve(x, taps)[: len(x)],
    "11.1": 64,
    "11.2": lambda rows, columns: torch.arange(rows)[:, None] + torch.arange(columns),
    "11.3": lambda query, keys, values, filled: (keys @ query / 2).softmax(0)[:filled] @ values[:filled],
    "12.1": 24 * 16,
    "12.2": lambda grid: (grid.view(1, 2, 2, 2).mean((1, 3)), grid),
    "12.3": lambda grid: grid.repeat_interleave(2, 1).repeat(2, 1),
    "13.1": 5,
    "13.2": lambda noisy, noise, kept, next_kept: (noisy - (1 - kept) ** 0.5 * noise) / kept**0.5,
    "13.3": lambda clean, noise, kept: kept**0.5 * clean + (1 - kept**0.5) * noise,
    "14.1": 16 * 6 + 15,
    "14.2": lambda layout, graph: ([(n, (1 - c, b, 1 - a, d)) for n, (a, b, c, d) in layout], graph),
    "14.3": lambda a, b: 1 / 3 if a[2] == 2 else max(0, (a[2] - b[0]) * (a[3] - b[1])),
    "16.1": 67,
    "16.2": lambda control, keep: control * keep,
    "16.3": lambda start, embedded: embedded,
    "15.1": 0.5,
    "15.2": lambda names: (names[:9], names[9:]),
    "15.3": lambda key: re.sub("^norm", "backbone.norm", key).replace("layers.", "backbone.blocks."),
}


def mean_iou(a, b):
    return np.mean([((a == k) & (b == k)).sum() / ((a == k) | (b == k)).sum() for k in np.union1d(a, b)])


def code_cells(path):
    return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]


def verdicts(path):
    names, found = {"np": np, "torch": torch, "mc": mc}, []
    names["check"] = lambda *arguments: found.append(check(*arguments))
    for cell in code_cells(path):
        if "exercise" in cell["metadata"].get("tags", []):
            exec("".join(cell["source"]), names)
    return [(verdict.exercise, verdict.status) for verdict in found]


@each_lesson
def test_checks_accept_the_solutions_and_not_the_handout(lesson):
    names = [name for name in CHECKS if name.startswith(lesson.name[:2])]
    assert verdicts(lesson.parent / "solutions" / lesson.name) == [(name, "right") for name in names]
    assert verdicts(lesson) == [(name, "not attempted") for name in names]


@pytest.mark.parametrize("seed, threads", [(1, 1), (2027, 3)])
def test_checks_hold_under_another_seed_and_thread_count(seed, threads):
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    np.random.seed(seed)
    try:
        found = [
            verdict for lesson in LESSONS for verdict in verdicts(lesson.parent / "solutions" / lesson.name)
        ]
        assert found == [(name, "right") for name in sorted(CHECKS)] and len(found) == 51
        assert {check(*mistake).status for mistake in PLAUSIBLE_MISTAKES.items()} == {"wrong"}
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize("name", CHECKS)
def test_checks_reject_blanks_mistakes_and_crashes(name):
    mistake = PLAUSIBLE_MISTAKES[name]
    assert check(name, ...).status == "not attempted"
    verdict = check(name, mistake)
    assert verdict.status == "wrong" and verdict.hint and "raised" not in verdict.hint
    if callable(mistake):
        assert check(name, lambda *arguments: None).status == "not attempted"
        assert "ZeroDivisionError" in check(name, lambda *arguments: 1 / 0).hint


@each_lesson
def test_stored_outputs_read_well_on_a_web_page(lesson):
    text, outputs = lesson.read_text("utf-8"), [out for cell in code_cells(lesson) for out in cell["outputs"]]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 4 and len(text) < 700_000
    assert not [
        output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"
    ]
    assert "widgets" not in json.loads(text)["metadata"] and not re.search(r"site-packages|widget-view", text)


@each_lesson
def test_widgets_work_at_their_extremes_after_the_whole_lesson(lesson, monkeypatch):
    """nbval cannot see an error inside a widget's callback."""
    widgets, figures, names = [], [], {}
    plt.switch_backend("agg")
    monkeypatch.setattr("ipywidgets.interact", lambda draw, **controls: widgets.append((draw, controls)))
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.close()))
    monkeypatch.setenv("MINICONTROLAR_BUDGET", "smoke")
    for cell in code_cells(lesson):
        exec("".join(cell["source"]), names)
    ((draw, controls),), before = widgets, len(figures)
    for end, limit in ((0, "min"), (-1, "max")):
        draw(**{name: c[end] if isinstance(c, list) else getattr(c, limit) for name, c in controls.items()})
    assert len(figures) == before + 2


def test_the_budget_is_chosen_by_name_variable_or_hardware(monkeypatch):
    monkeypatch.setenv("MINICONTROLAR_BUDGET", "smoke")
    assert (course.choose_budget().name, course.choose_budget("laptop").name) == ("smoke", "laptop")
    monkeypatch.delenv("MINICONTROLAR_BUDGET")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert course.choose_budget().name == "gpu"


@pytest.mark.parametrize(
    "name, answer, status",
    [
        ("05.2", lambda x, side: torch.nn.functional.unfold(x[None], side, stride=side).T, "right"),
        ("07.2", lambda a, b: torch.tensor(mean_iou(a, b)), "right"),
        ("07.2", lambda a, b: np.float32(mean_iou(a, b)), "right"),
        ("07.2", lambda a, b: [mean_iou(a, b)], "right"),
        ("06.2", lambda a, b: 4.303 * torch.tensor(a - b).std(0, keepdim=True) / 3**0.5, "right"),
        (
            "08.2",
            lambda a, b, n: np.array(
                [(r, c) for r in range(a, b + 1) for c in range(a, b + 1) if r * c <= n]
            ),
            "right",
        ),
        (
            "06.3",
            lambda outputs, inputs, rank: (torch.ones(rank, inputs), torch.zeros(outputs, rank)),
            "wrong",
        ),
        ("06.3", lambda outputs, inputs, rank: (torch.randn(1, inputs), torch.zeros(outputs, 1)), "wrong"),
    ],
)
def test_checks_judge_the_value_and_not_its_type(name, answer, status):
    assert check(name, answer).status == status


def test_an_interrupted_race_leaves_equal_runs_and_starts_afresh(monkeypatch):
    plt.switch_backend("agg")
    tasks, step, calls = {name: new_task("generator") for name in "ab"}, loop.train_step, []
    whole = new_task("generator")
    course.race({"whole": whole}, Budget(10))

    def interrupted(*inputs):
        calls.append(step(*inputs))
        if len(calls) == 7:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(loop, "train_step", interrupted)
    course.race(tasks, Budget(10))
    assert same_weights(tasks["a"].networks, tasks["b"].networks) and tasks["a"].generator.head.weight.any()
    course.race(tasks, Budget(10))
    assert same_weights(tasks["a"].networks, whole.networks)


def test_a_widget_outlives_a_reused_name():
    exec("z = 1\ndef helper(): return z\ndef explore(x=2): return x + helper()", names := {})
    explore, names["z"] = course.frozen(names["explore"]), "something else"
    assert explore() == 3


@each_lesson
def test_a_lesson_has_its_diagram_and_references(lesson):
    text = lesson.read_text("utf-8")
    assert f"](figures/{lesson.name[:2]}.svg)" in text and "arxiv.org" in text.partition("## References")[2]
    assert [
        x
        for x in re.findall(r"\]\((?!https?:)([\w./]+\.(?:svg|md|ipynb))", text)
        if not (lesson.parent / x).exists()
    ] == []


@each_lesson
def test_the_first_cell_installs_the_course_only_where_it_is_missing(lesson, tmp_path, monkeypatch):
    commands, source = [], "".join(code_cells(lesson)[0]["source"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("subprocess.run", lambda words, check: commands.append(words[-2:]))
    monkeypatch.setattr("os.chdir", commands.append)
    exec(source, {})
    with monkeypatch.context() as colab:
        colab.setattr("importlib.util.find_spec", lambda name: None)
        exec(source, {"input": lambda question: "URL"})
    assert commands == [["URL", "course"], ["install", "./course"], "course/notebooks"]


def test_the_full_size_models_share_a_tokenizer_and_are_trained_once(photos, tmp_path, monkeypatch):
    small = [
        "sides=16,32",
        "batch_tokens=32",
        "width=32",
        "depth=1",
        "tokenizer.sides=16,16",
        "tokenizer.batch=2",
    ]
    monkeypatch.setitem(
        RECIPES, "photos-256", RECIPES["photos-256"].changed([*small, "tokenizer.perceptual=0"])
    )
    edges, ramp = (course.full_size_model(kind, photos, tmp_path / "runs", 1) for kind in ("canny", "ramp"))
    assert (edges.kinds, ramp.kinds) == (["canny"], ["ramp"])
    assert fingerprint(edges.tokenizer) == fingerprint(ramp.tokenizer)
    monkeypatch.setattr(loop, "train_step", None)
    assert (
        course.full_size_model("ramp", photos, tmp_path / "runs").generate("cats", size=(64, 16))[0].width
        == 64
    )

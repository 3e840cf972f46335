"""`python -m minicontrolar.experiments.results_page` remakes docs/results.md and its plot."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from ..common.files import write_atomically
from . import report, verdicts
from .catalogue import EXPERIMENTS
from .design import Claim
from .report import RESULTS, Result

MARK = "<!-- The rest is generated from data/results by `make results`. -->\n"
COLOURS = {verdicts.REPRODUCED: "#009e73", verdicts.CONTRADICTED: "#d55e00"}
COLOURS |= {verdicts.NO_DIFFERENCE: "#0072b2", verdicts.CANNOT_TELL: "#999999"}


def stored_results() -> list[Result]:
    return [
        report.read_result(name) for name in EXPERIMENTS if (report.find_results() / f"{name}.json").exists()
    ]


def papers_lead(claim: Claim) -> float | None:
    """As `verdicts.relative_lead`, where the paper gives both figures."""
    figures = [float(x.replace(",", "")) for x in re.findall(r"\d+(?:[.,]\d+)?", claim.paper)]
    return abs(figures[0] - figures[1]) / figures[1] if len(figures) == 2 else None


def plot_claims(results: Sequence[Result]) -> Figure:
    """Each claim that a paper makes: our lead with its interval, on scenes and on photos, and the paper's."""
    figure, axes = plt.subplots(1, 2, figsize=(15, 7.5), dpi=72, layout="constrained")
    rows: list[dict[str, int]] = [{}, {}]
    for result in results:
        experiment, photos = report.declared(result), result["name"].endswith("photos")
        side = int(result["name"].startswith(("frido", "multi", "ramp", "strength")))
        for claim in (claim for claim in experiment.claims if claim.paper != "not tested"):
            ax, y = axes[side], rows[side].setdefault(claim.text, len(rows[side]))
            middle, half = (100 * x for x in verdicts.relative_lead(claim, result["arms"]))
            colour = COLOURS[verdicts.verdict(claim, result["arms"], experiment.sound)]
            style = {
                "marker": "s" if photos else "o",
                "color": colour,
                "markerfacecolor": colour if photos else "w",
            }
            ax.errorbar(middle, y + (0.18 if photos else -0.18), xerr=half, markersize=5, **style)
            if (paper := papers_lead(claim)) is not None:
                ax.plot(100 * paper, y, "k|", markersize=13, markeredgewidth=2)
    for ax, names in zip(axes, rows):
        ax.set_xscale("symlog", linthresh=10)
        ax.set_xticks([-100, -10, 0, 10, 100], ["-100%", "-10%", "0", "10%", "100%"])
        ax.set_yticks(range(len(names)), list(names))
        ax.set(ylim=(len(names) - 0.4, -0.6), xlim=(-200, 4000), xlabel="the claimed winner's lead")
        ax.axvline(0, color="black", linewidth=0.7)
        ax.grid(axis="y", alpha=0.25)
    keys = [plt.Line2D([], [], color=colour, linewidth=5, label=word) for word, colour in COLOURS.items()]
    for word, marker, face in (("on scenes", "o", "w"), ("on photos", "s", "k"), ("the paper", "|", "k")):
        keys.append(
            plt.Line2D([], [], color="k", linestyle="", marker=marker, markerfacecolor=face, label=word)
        )
    figure.legend(handles=keys, loc="outside upper center", ncols=7, frameon=False)
    return figure


def page(results: Sequence[Result]) -> str:
    counts = Counter(row[-1] for result in results for row in report.claim_rows(result))
    parts = [
        "## Claims",
        f"Of {counts.total()} claims: {'; '.join(f'{word}, {n}' for word, n in counts.most_common())}.",
    ]
    if missing := [f"`{name}`" for name in EXPERIMENTS if name not in [result["name"] for result in results]]:
        parts.append(f"Not run yet: {', '.join(missing)}.")
    for result in results:
        name, experiment = result["name"], report.declared(result)
        stem = f"../{RESULTS.as_posix()}/{name}"
        files = f"`{result['budget']['name']}` budget. [All scores]({stem}.json), and [pictures]({stem}.png)."
        parts += [
            f"### {name}",
            f"{experiment.source}. {experiment.setup} {files}",
            report.claims_table(result),
        ]
    return "\n\n".join(parts) + "\n"


def results_page() -> tuple[Path, str]:
    """docs/results.md, and what it should hold."""
    path = report.find_results().parents[1] / "docs" / "results.md"
    introduction = path.read_text("utf-8").partition(MARK)[0]
    return path, f"{introduction}{MARK}\n{page(stored_results())}"


if __name__ == "__main__":
    path, text = results_page()
    write_atomically(path, text.encode())
    plot_claims(stored_results()).savefig(path.with_suffix(".png"))

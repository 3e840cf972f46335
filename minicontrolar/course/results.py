"""The stored results of the experiments, as a lesson shows them."""

from statistics import mean

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Image, Markdown, display

from ..experiments import report
from ..experiments.verdicts import METRICS
from .figures import DPI, colours_for


def tables(name: str) -> str:
    result = report.read_result(name)
    return "\n\n".join([report.arms_table(result), report.claims_table(result), report.method(result)])


def stored(name: str, guess: object = ..., pictures: bool = True) -> None:
    """An experiment's tables and pictures. `guess` is the arm that you expect to follow its control best."""
    display(Markdown(tables(name)))
    if pictures:
        display(Image((report.find_results() / f"{name}.png").read_bytes(), width=800))
    if guess is not ...:
        arms = report.read_result(name)["arms"]
        score = "box_ap" if name.startswith("frido") else "f1"
        ranked = sorted((arm for arm in arms if score in arms[arm]), key=lambda arm: -mean(arms[arm][score]))
        place = f"came number {ranked.index(str(guess)) + 1}" if guess in ranked else "is not one of the arms"
        print(f"Your guess, {guess!r}, {place}. By mean {METRICS[score].title}: {' > '.join(ranked)}")


def stored_curves(name: str, *metrics: str) -> None:
    """Each arm's mean over the seeds. The band reaches from its lowest seed to its highest."""
    arms = report.read_result(name)["curves"]
    page = (3.6 * len(metrics), 3)
    _, axes = plt.subplots(1, len(metrics), figsize=page, dpi=DPI, squeeze=False, layout="constrained")
    for ax, metric in zip(axes[0], metrics):
        for (arm, curves), colour in zip(arms.items(), colours_for(arms)):
            steps, values = np.array(curves[metric]).T
            ax.plot(steps[:, 0], values.mean(1), ".-", color=colour, label=arm)
            ax.fill_between(steps[:, 0], values.min(1), values.max(1), color=colour, alpha=0.2, linewidth=0)
        ax.set(xlabel="step", title=f"stored: {METRICS[metric].title}")
    axes[0, -1].legend(frameon=False)
    plt.show()

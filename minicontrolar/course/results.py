"""The stored results of the experiments, as a lesson shows them."""

from statistics import mean

import matplotlib.pyplot as plt
from IPython.display import Image, Markdown, display

from ..experiments import report
from ..experiments.plots import plot_curves
from ..experiments.verdicts import METRICS
from .figures import colours_for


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
    result = report.read_result(name)
    figure = plot_curves(result, metrics, colours_for(result["curves"]))
    for ax in figure.axes:
        ax.set_title(f"stored: {ax.get_title()}")
    plt.show()

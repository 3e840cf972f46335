"""An experiment's curves."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from .report import Result
from .verdicts import METRICS


def plot_curves(result: Result, metrics: Sequence[str], colours: Sequence[str | None] = ()) -> Figure:
    """Each arm's mean over the seeds. The band reaches from its lowest seed to its highest."""
    arms, page = result["curves"], (3.6 * len(metrics), 3)
    figure, axes = plt.subplots(1, len(metrics), figsize=page, dpi=80, squeeze=False, layout="constrained")
    for ax, metric in zip(axes[0], metrics):
        lines = []
        for curves, colour in zip(arms.values(), colours or [None] * len(arms)):
            steps, values = np.array(curves[metric]).T
            lines += ax.plot(steps[:, 0], values.mean(1), ".-", color=colour)
            band = values.min(1), values.max(1)
            ax.fill_between(steps[:, 0], *band, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        ax.set(xlabel="step", title=METRICS[metric].title)
    for text in ax.legend(lines, arms, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure

"""The P-P plot of a calibration by injection."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nsray.quantities import PRIMARY_QUANTITIES
from nsray.reports.page import GREY, create_panels


def build_pp_figure(rows: list[dict[str, Any]]) -> Figure:
    """Build the P-P plot of injections. A calibrated posterior follows the diagonal.

    Parameters
    ----------
    rows : list of dict
        One record per injection. ``row[quantity]["rank"]`` is the posterior probability below the
        true value, for "radius_1_4" and "max_mass" where present.

    Returns
    -------
    Figure
        The empirical distributions of the ranks, over the pointwise 95% binomial band.
    """
    figure, axes = create_panels()
    level = np.linspace(0, 1, 201)
    half_width = 1.96 * np.sqrt(level * (1 - level) / len(rows))
    style = {"color": GREY, "alpha": 0.2, "lw": 0, "label": "95% of calibrated runs, at each level"}
    axes.fill_between(level, level - half_width, level + half_width, **style)
    for quantity in PRIMARY_QUANTITIES:
        label = quantity.symbol if quantity.coordinate else quantity.latex
        if ranks := [row[quantity.name]["rank"] for row in rows if quantity.name in row]:
            axes.ecdf(ranks, label=f"${label}$, {len(ranks)} injections")
    axes.set(xlabel="Posterior probability below the truth", ylabel="Share of injections")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False, loc="upper left")
    return figure

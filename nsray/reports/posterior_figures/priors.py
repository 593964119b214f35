"""Comparison of the results under several priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nsray.errors import InputError
from nsray.inference.multiple_priors import Posteriors, index_by_prior
from nsray.inference.sampling.bayes_factors import LogEstimate
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL, Interval
from nsray.quantities import HEADLINE_QUANTITIES
from nsray.reports.escaping import escape_mathtext
from nsray.reports.page import BLUE, GREY, RED
from nsray.reports.posterior_figures.style import (
    FigureData,
    add_legend,
    concatenate_tables,
    truncate_middle,
)

_BAYES_FACTOR_STYLES: dict[str, tuple[float, dict[str, Any]]] = {
    "twins": (-0.14, {"color": BLUE, "markerfacecolor": BLUE}),
    "transition": (0.14, {"color": RED, "markerfacecolor": "white"}),
}
PANEL_COUNT = len(HEADLINE_QUANTITIES) + 2


def draw_priors(
    axes: Sequence[Axes], posteriors: Posteriors, level: float = DEFAULT_CREDIBLE_LEVEL
) -> FigureData:
    """Draw R(1.4), M_max, Λ(1.4), the evidence and the Bayes factors, with one row per prior.

    Parameters
    ----------
    axes : sequence of Axes
        Five axes in a row.
    posteriors : Posterior or mapping of str to Posterior or InputError
        One posterior, or one per prior name as `infer_each` returns them.
    level : float, default 0.9
        Credible level, between 0 and 1.

    Returns
    -------
    dict of str to ndarray
        The plotted data, as columns of equal length.

    Raises
    ------
    InputError
        If there are not five axes, `posteriors` holds no posterior, or `level` is invalid.
    """
    all_axes: list[Axes] = np.ravel(np.array(axes, object)).tolist()
    valid_posteriors = index_by_prior(posteriors)
    if len(all_axes) != PANEL_COUNT:
        raise InputError(f"This figure needs {PANEL_COUNT} axes in a row, not {len(all_axes)}.")
    *interval_axes, evidence_axes, bayes_factor_axes = all_axes
    rows, results = np.arange(len(valid_posteriors)), list(valid_posteriors.values())
    data: FigureData = {"prior": np.array([*valid_posteriors]), "level": np.full(len(rows), level)}
    marker_style: dict[str, Any] = {"color": BLUE, "markersize": 3.5}
    summaries = [posterior.draws.summary(level) for posterior in results]
    for panel, quantity in zip(interval_axes, HEADLINE_QUANTITIES, strict=True):
        name, missing = quantity.name, dict.fromkeys(Interval._fields, np.nan)
        median, low, high = np.transpose(
            [[*(summary[name] or missing).values()] for summary in summaries]
        )
        panel.errorbar(median, rows, xerr=[median - low, high - median], fmt="o", **marker_style)
        panel.set_xlabel(quantity.symbol_label)
        data |= {name: median, f"{name}_low": low, f"{name}_high": high}
    data["log_evidence"] = log_evidences = np.array(
        [posterior.log_evidence for posterior in results]
    )
    evidence_axes.plot(log_evidences - log_evidences.max(), rows, "o", **marker_style)
    evidence_axes.set_xlabel(r"$\ln (Z / Z_\mathrm{best})$")
    for feature in _BAYES_FACTOR_STYLES:
        data |= _draw_bayes_factors(
            bayes_factor_axes,
            [getattr(posterior, f"odds_of_{feature}") for posterior in results],
            feature,
        )
    bayes_factor_axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    bayes_factor_axes.set_xlabel(r"$\ln B$")
    entries = {
        feature: Line2D([], [], marker="o", ls="", ms=3.5, **style)
        for feature, (_, style) in _BAYES_FACTOR_STYLES.items()
    }
    add_legend(
        bayes_factor_axes, entries, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0,
        ncols=2, handlelength=0.6, handletextpad=0.3, columnspacing=0.7, frameon=False,
    )  # fmt: skip
    for panel in all_axes:
        panel.margins(x=0.12)
        panel.locator_params("x", nbins=3, steps=[1, 2, 5, 10])
        panel.set(yticks=rows, yticklabels=[], ylim=(len(rows) - 0.5, -0.5))
    interval_axes[0].set_yticks(
        rows,
        [escape_mathtext(truncate_middle(name, 30)) for name in valid_posteriors],
        usetex=False,
    )
    return data


def _draw_bayes_factors(
    axes: Axes, estimates: list[LogEstimate | None], feature: str
) -> FigureData:
    """Draw a value with its error bar, or a bound as a triangle that points toward the value."""
    (offset, style), name, rows = _BAYES_FACTOR_STYLES[feature], f"log_bayes_factor_{feature}", []
    for row, estimate in enumerate(estimates):
        value, bound = (estimate.reported_value, estimate.bound or "") if estimate else (np.nan, "")
        error = estimate.error if estimate and not bound else np.nan
        marker = {"upper": "<", "lower": ">", "": "o"}[bound]
        axes.errorbar(value, row + offset, xerr=error, marker=marker, markersize=3.5, **style)
        rows.append({name: value, f"{name}_error": error, f"{name}_bound": bound})
    return concatenate_tables(rows)

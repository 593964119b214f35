"""Table and figure of a forecast summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from nsray.quantities import PRIMARY_QUANTITIES, Quantity
from nsray.reports.escaping import escape_mathtext
from nsray.reports.page import BLUE, GREEN, GREY, ORANGE, RED, create_panels

Summary = Mapping[str, Any]

_TWIN_RATES = {
    "twins_power": ("Twins found, where there are", GREEN),
    "false_alarm": ("False alarms, where there are none", RED),
}


def build_forecast_table(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """Tabulate the interval widths, biases, coverages and twin detection rates of a forecast.

    Parameters
    ----------
    summary : mapping
        The forecast summary, as stored in forecast.json. Each variant becomes a column.

    Returns
    -------
    header : list of str
        Column labels.
    rows : list of list of str
        Formatted cells.
    """
    variants = summary["variants"]
    header = [
        f"{variant['count']} sources"
        + (f", errors × {variant['error_scale']:g}" if variant["error_scale"] != 1 else "")
        for variant in variants
    ]
    metrics = []
    for quantity in PRIMARY_QUANTITIES:
        name, symbol, unit = quantity.name, quantity.symbol, quantity.unit.text
        metrics.append((f"{symbol}: width of the 90% interval [{unit}]", f"{name}_width", ".3f"))
        metrics.append((f"{symbol}: bias of the median [{unit}]", f"{name}_bias", "+.3f"))
        metrics.append((f"{symbol}: coverage", f"{name}_coverage", ".0%"))
    metrics += [(label, key, ".0%") for key, (label, _) in _TWIN_RATES.items()]
    rows = [
        [label, *(_format_cell(variant, key, format_spec) for variant in variants)]
        for label, key, format_spec in metrics
    ]
    rows.append(
        ["Repeats refused", *("{refused} of {repeats}".format(**variant) for variant in variants)]
    )
    return ["", *header], rows


def describe_approximation_error(comparison: Summary) -> str:
    """Describe how a neural posterior differs from `infer` on the repeats that both analyzed.

    Parameters
    ----------
    comparison : mapping
        The forecast's record of that comparison: width ratios and median shifts by quantity, and
        the keys "model", "checks" and "twins_agree".

    Returns
    -------
    str
        Two sentences.
    """
    parts = []
    for quantity in PRIMARY_QUANTITIES:
        shifts = comparison[f"{quantity.name}_shifts"]
        if ratios := comparison[f"{quantity.name}_width_ratios"]:
            parts.append(
                f"for {quantity.symbol}, widths of {min(ratios):.2f} to {max(ratios):.2f} times "
                f"the exact ones and medians off by {min(shifts):+.3f} to {max(shifts):+.3f}"
                + quantity.unit.suffix
            )
    parts.append(f"the same finding on twins in {comparison['twins_agree']}")
    return (
        f"These figures are an approximation, by the model {comparison['model']}. "
        f"On {comparison['checks']} of the repeats, which infer answered too, it had: "
        f"{'; '.join(parts)}."
    )


def _format_cell(variant: Summary, key: str, format_spec: str) -> str:
    value, error = _get_metric(variant, key), variant[f"{key}_error"]
    if np.isnan(value):
        return "—"
    return f"{value:{format_spec}}" + (
        "" if error is None else f" ± {error:{format_spec.lstrip('+')}}"
    )


def _get_metric(variant: Summary, key: str, statistic: str = "median") -> float:
    value = variant[key]
    return np.nan if value is None else value[statistic] if isinstance(value, dict) else value


def build_forecast_figure(summary: Summary) -> Figure:
    """Plot a forecast, with one row of panels per varied parameter.

    If neither the source count nor the error scale varies, plot the credible intervals of the first
    100 repeats instead.

    Parameters
    ----------
    summary : mapping
        The forecast summary, as stored in forecast.json.

    Returns
    -------
    Figure
    """
    variants = summary["variants"]
    sweeps = [
        ("count", "Sources", [variant for variant in variants if variant["error_scale"] == 1]),
        (
            "error_scale",
            "Factor on the errors",
            [variant for variant in variants if variant["count"] == summary["count"]],
        ),
    ]
    if sweeps := [sweep for sweep in sweeps if len(sweep[2]) > 1]:
        figure, axes = create_panels(
            3 + (summary["twins_found"] is not None), len(sweeps), squeeze=False
        )
        for row, sweep in zip(axes, sweeps, strict=True):
            _draw_sweep(row, *sweep)
    else:
        figure, axes = create_panels(2)
        for panel, quantity in zip(axes, PRIMARY_QUANTITIES, strict=True):
            _draw_repeats(
                panel, quantity, [row for row in summary["rows"] if quantity.name in row][:100]
            )
    figure.suptitle(escape_mathtext(f"Truth: {summary['truth']}; {summary['repeats']} repeats"))
    return figure


def _draw_sweep(
    row: Sequence[Axes], parameter: str, label: str, variants: Sequence[Summary]
) -> None:
    x = [variant[parameter] for variant in variants]

    def draw_metric(axes: Axes, key: str, color: str, name: str) -> None:
        if np.isfinite(values := [_get_metric(variant, key) for variant in variants]).any():
            errors = [variant[f"{key}_error"] or 0 for variant in variants]
            axes.errorbar(x, values, errors, color=color, marker="o", capsize=3, label=name)

    for axes, quantity, color in zip(row, PRIMARY_QUANTITIES, (BLUE, ORANGE), strict=False):
        name = quantity.name
        low, high = (
            [_get_metric(variant, f"{name}_width", end) for variant in variants]
            for end in ("low", "high")
        )
        axes.fill_between(x, low, high, color=color, alpha=0.2, lw=0, label="90% of repeats")
        draw_metric(axes, f"{name}_width", color, "Median")
        axes.set(ylabel=f"90% width of {quantity.symbol_label}", ylim=(0, None))
        draw_metric(row[2], f"{name}_coverage", color, f"${quantity.latex}$")
    row[2].axhline(0.9, color=GREY, ls=":")
    row[2].set(ylabel="Coverage of the 90% interval", ylim=(-0.03, 1.03))
    for axes in row[3:]:
        for key, (name, color) in _TWIN_RATES.items():
            draw_metric(axes, key, color, name)
        axes.set(ylabel="Chance of ln B > 3 for twins", ylim=(-0.03, 1.03))
    for axes in row:
        axes.set(xlabel=label, xscale="log")
        axes.set_xticks(x, [f"{value:g}" for value in x])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.legend(frameon=False)


def _draw_repeats(axes: Axes, quantity: Quantity, rows: Sequence[Summary]) -> None:
    x = [row["index"] + 1 for row in rows]
    low, median, high, truth = (
        [row[quantity.name][key] for row in rows] for key in ("low", "median", "high", "truth")
    )
    axes.vlines(x, low, high, color=BLUE, label="90% interval")
    axes.plot(x, median, ".", color=BLUE)
    axes.plot(x, truth, "x", color=RED, label="Truth")
    axes.set(xlabel="Repeat", ylabel=quantity.symbol_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))

"""Study report section on a neural posterior."""

from typing import Any

import numpy as np

from nsray.models.evaluation.rate_formatting import compute_wilson_interval
from nsray.models.posterior import layout
from nsray.models.posterior.metrics import (
    LARGE_MASS_ERROR,
    LARGE_SET_SIZE,
    MEDIAN_SHIFT_TOLERANCE,
    PP_LEVELS,
    PRECISE_RADIUS_ERROR,
    REFERENCE_DATASET,
    compute_interval_differences,
)
from nsray.observations.intervals import Interval, format_interval
from nsray.quantities import get_quantity
from nsray.reports.page import BLUE, GREY, Page, create_panels

Result = dict[str, Any]

QUANTITY_SYMBOLS = {name: get_quantity(name).symbol for name in layout.JOINT_ROWS}


def add_sections(page: Page, results: dict[str, Result]) -> None:
    """Append each neural posterior's coverage, reliability and agreement with `infer`.

    Parameters
    ----------
    page : Page
        Report to append to.
    results : dict of str to dict
        Evaluation results by model name; at least one.
    """
    for name, result in results.items():
        page.add_heading(f"Neural posterior: {name}")
        _add_coverage_results(page, result["truths"])
        _add_reliability_figure(page, result["truths"]["The prior"])
        _add_sampler_comparison(page, result)
        _add_real_data_table(page, result["today"])


def _format_fraction(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _add_coverage_results(page: Page, truths: Result) -> None:
    page.add_paragraph(
        f"How often the 90% interval holds the truth, in random campaigns. Many is "
        f"{LARGE_SET_SIZE} "
        f"observations or more; precise is a median error under {PRECISE_RADIUS_ERROR} km, with "
        "Λ̃ taken as a "
        "radius. The prior's curves are new draws. Published tables follow no prior, so even an "
        "exact posterior need not hold 90% of them. Refused as strange: "
        + "; ".join(f"{name.lower()}, {group['refused']:.2%}" for name, group in truths.items())
        + "."
    )
    rows = [
        (
            origin,
            label,
            f"{group['sets'][label]:,}",
            *(_format_fraction(coverage.get(name)) for name in QUANTITY_SYMBOLS),
        )
        for origin, group in truths.items()
        for label, coverage in group["coverage"].items()
    ]
    page.add_table(("Truths", "Observations", "Sets", *QUANTITY_SYMBOLS.values()), rows)
    figure, grid = create_panels(2, 2, sharex=True, sharey=True)
    classes = [
        (label, ranks) for label, ranks in truths["The prior"]["ranks"].items() if label != "All"
    ]
    for axes, (label, ranks) in zip(grid.flat, classes, strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
        for name, fractions in ranks.items():
            axes.plot(PP_LEVELS, fractions, label=QUANTITY_SYMBOLS[name], linewidth=1)
        axes.set(title=label, xlim=(0, 1), ylim=(0, 1))
    grid[0, 0].legend(frameon=False)
    figure.supxlabel("Posterior probability below the truth")
    figure.supylabel("Share of sets")
    page.add_figure(figure, "P-P plots on the prior. A calibrated posterior follows the diagonal.")


def _add_reliability_figure(page: Page, truths: Result) -> None:
    figure, axes = create_panels()
    predicted, observed, set_counts = np.transpose(truths["reliability"])
    axes.fill_between([0, 1], [-0.05, 0.95], [0.05, 1.05], color=GREY, alpha=0.2, linewidth=0)
    limits = np.transpose(
        [compute_wilson_interval(*point) for point in zip(observed, set_counts, strict=True)]
    )
    axes.errorbar(predicted, observed, abs(limits - observed), fmt="o", color=BLUE, markersize=4)
    axes.set(xlabel="Stated probability of twins", ylabel="Share with twins")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    page.add_figure(
        figure,
        "The reliability curve, with 95% binomial intervals. The band is 0.05 either side of the "
        f"diagonal, and the largest gap is {truths['reliability_gap']:.3f}.",
    )


def _add_sampler_comparison(page: Page, result: Result) -> None:
    page.add_paragraph(
        "The same observations, answered by the network and by infer. The width is the median "
        f"ratio of their 90% intervals. Near is a median within {MEDIAN_SHIFT_TOLERANCE:g} of the "
        "exact interval's "
        f"width. Masses are vaguer if their median error is above {LARGE_MASS_ERROR} M☉."
    )
    rows = [
        (
            label,
            f"{group['count']} ({group['network_refused']}; {group['exact_refused']})",
            symbol,
            f"{metrics['width']:.2f}",
            *(
                _format_fraction(metrics[key])
                for key in ("near", "network_coverage", "exact_coverage")
            ),
        )
        for label, group in result["agreement"].items()
        for name, symbol in QUANTITY_SYMBOLS.items()
        if (metrics := group.get(name))
    ]
    header = "Campaigns", "Count (refused by the network; by infer)", "", "Width", "Near"
    page.add_table((*header, "The network's coverage", "infer's"), rows)
    figure, (width_axes, shift_axes, twin_axes) = create_panels(3)
    pairs = [pair for group in result["pairs"].values() for pair in group]
    for name, symbol in QUANTITY_SYMBOLS.items():
        if len(deviations := compute_interval_differences(pairs, name)):
            width_axes.ecdf(deviations[:, 0], label=symbol)
            shift_axes.ecdf(abs(deviations[:, 1]))
    width_axes.set(
        xlabel="Width over the exact one", ylabel="Share of campaigns below", xlim=(0.5, 2)
    )
    width_axes.legend(frameon=False)
    shift_axes.axvline(MEDIAN_SHIFT_TOLERANCE, color=GREY, linestyle=":")
    shift_axes.set(xlabel="Shift of the median, over the exact width", xlim=(0, 0.4))
    twin_probabilities = [
        (pair["exact"]["twins"], pair["network"]["twins"])
        for pair in pairs
        if pair["exact"] and pair["network"]
    ]
    twin_axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
    twin_axes.plot(*np.reshape(twin_probabilities, (-1, 2)).T, ".", color=BLUE, markersize=4)
    twin_axes.set(xlabel="Exact probability of twins", ylabel="The network's")
    page.add_figure(figure, "The network against infer, on all of those campaigns.")


def _add_real_data_table(page: Page, results: Result) -> None:
    rows = [
        (
            label,
            *(
                format_interval(Interval(**summary[name]), ".0f" if "Λ" in symbol else ".2f")
                if summary[name]
                else ""
                for name, symbol in QUANTITY_SYMBOLS.items()
            ),
            f"{summary['twins']:.3f}",
        )
        for label, summary in (("The network", results["network"]), ("infer", results["exact"]))
        if summary
    ]
    page.add_table((REFERENCE_DATASET, *QUANTITY_SYMBOLS.values(), "Probability of twins"), rows)

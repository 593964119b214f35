"""Study report section on the third-family set detector."""

from typing import Any

import numpy as np

from nsray.models.detector import REFERENCE_GAP, REFERENCE_MASS, DetectionResult, format_p_value
from nsray.models.evaluation.detector_evaluation import RADIUS_GAPS
from nsray.models.evaluation.rate_formatting import (
    compute_wilson_interval,
    describe_noise,
    draw_rates,
    format_rate,
)
from nsray.models.third_family.designs import (
    ERROR_RANGES,
    PLANNING_COUNTS,
    PLANNING_ERRORS,
    PLANNING_GAPS,
    PLANNING_MASS_ERROR,
)
from nsray.models.third_family.metrics import (
    BASELINE_MODEL,
    HEADLINE_GAPS,
    PUBLISHED_TABLE_DESIGNS,
    STAR_COUNT,
)
from nsray.reports.page import BLUE, GREEN, ORANGE, Page, create_panels

Result = dict[str, Any]

TEST_LABELS = ("A break", "A second branch")
DEFAULT_SET_DESCRIPTION = f"{STAR_COUNT} stars with {describe_noise('Set 1')}"
REAL_DATA_LABELS = {
    "table1": "The 18 stars of Chatterjee et al.",
    "nicer": "The four NICER pulsars",
}
LIKELIHOOD_RATIO_LABELS = (
    "The exact likelihood ratio: lower bound",
    "The exact likelihood ratio: upper bound",
    "The ratio with a flat prior on mass",
)
# By source kind: the label of the count axis, that of the error axis, and the caption text.
PLANNING_MAP_LABELS = {
    "radius": (
        "Stars",
        "Radius error [km]",
        f"Every star has that error and {PLANNING_MASS_ERROR} M☉ in mass; masses are uniform",
    ),
    "merger": (
        "Mergers",
        r"Error of $\tilde\Lambda$",
        "Every merger has that error, an exact chirp mass, and an unmeasured mass ratio of 0.7 to "
        "1; the chirp mass is that of two stars, each uniform",
    ),
}


def add_sections(page: Page, results: dict[str, Result]) -> None:
    """Append each set detector's detection rates, false-alarm rates and planning maps.

    Parameters
    ----------
    page : Page
        Report to append to.
    results : dict of str to dict
        Evaluation results by model name; at least one.
    """
    for name, result in results.items():
        page.add_heading(f"Set detector: {name}")
        page.add_paragraph(
            "It asks two questions. A break is any sharp feature, and is judged against smooth "
            "curves. A second branch is judged against each class of one-branch curve, kinked ones "
            "included, and the least favourable decides. A detection is p ≤ 0.01. The study's "
            "curves are from the test split, and brackets and bands are 95% binomial intervals."
        )
        _add_detection_results(page, result)
        _add_twin_results(page, result)
        _add_false_alarm_tables(page, result)
        _add_calibration_table(page, result)
        _add_published_eos_table(page, result)
        _add_real_data_table(page, result)
        _add_planning_figures(page, result)


def _add_detection_results(page: Page, result: Result) -> None:
    figure, row = create_panels(3, sharey=True)
    set_count, labels = result["sets"] // 4, (*TEST_LABELS, BASELINE_MODEL)
    for axes, (mass, points) in zip(row, result["detection"].items(), strict=True):
        lines = zip(np.transpose(points), labels, (BLUE, GREEN, ORANGE), strict=True)
        for rates, label, color in lines:
            draw_rates(axes, RADIUS_GAPS[: len(rates)], rates, set_count, label=label, color=color)
        axes.set(xlabel="ΔR [km]", title=f"$M_c$ = {mass} M☉")
    row[0].set_ylabel("Detection rate")
    row[0].legend()
    page.add_figure(
        figure,
        f"{DEFAULT_SET_DESCRIPTION} on shifted {result['curves']} curves, "
        f"{set_count:,} sets a point.",
    )
    rows = [
        (
            mass,
            gap,
            *(
                format_rate(rate, set_count)
                for rate in result["detection"][mass][RADIUS_GAPS.index(gap)]
            ),
        )
        for mass, gap in HEADLINE_GAPS
    ]
    page.add_paragraph(
        f"Detection rates from {DEFAULT_SET_DESCRIPTION}, with a star on each branch."
    )
    page.add_table(("M_c [M☉]", "ΔR [km]", *labels), rows)


def _add_twin_results(page: Page, result: Result) -> None:
    set_count = result["sets"] // 4
    page.add_paragraph(
        f"Detection rates on solved twin curves, from {DEFAULT_SET_DESCRIPTION}, of any masses."
    )
    rows = [
        (name, *(format_rate(rate, set_count) for rate in rates))
        for name, rates in result["twins"].items()
    ]
    page.add_table(("Curve", *TEST_LABELS, BASELINE_MODEL), rows)
    page.add_paragraph(
        "No test of those twins against the smooth ensembles, undistorted and in their shares, can "
        "beat the exact likelihood ratio. The training curves stand in for both priors. That gives "
        "a lower bound on its rate, and an upper one if each set's true curve is added to them. "
        "The exact ratio knows that masses run up to the maximum, so it also finds a stiff curve "
        "whose stars stop short. The detector, like a flat prior on mass, does not assume that."
    )
    set_count, best = result["sets"] // 10, result["best_test"]
    rows = [
        *(
            (name, "1%", format_rate(rate, set_count))
            for name, rate in zip(LIKELIHOOD_RATIO_LABELS, best["ratio"], strict=True)
        ),
        ("A break, on the same sets", *(format_rate(rate, set_count) for rate in best["detector"])),
    ]
    page.add_table(("Test", "Smooth curves", "Twins"), rows)


def _add_false_alarm_tables(page: Page, result: Result) -> None:
    set_count, by_design = result["sets"] // 4 * 2, result["false_alarms"]
    kinds = list(next(iter(by_design.values())))
    noises = "; ".join(
        f"{name}, "
        + " M☉ and ".join(f"{bounds.get('low', 0):g} to {bounds['high']:g}" for bounds in errors)
        + " km"
        for name, errors in ERROR_RANGES.items()
    )
    low, high = 100 * compute_wilson_interval(0.01, set_count)
    page.add_paragraph(
        f"False alarms, from {set_count:,} sets a cell: a rate of 1% is {low:.1f} to {high:.1f}%. "
        f"Errors are uniform: {noises}. In a distorted class three curves in five are stretched, "
        "offset, tilted and bent. A blind class has one-branch curves of a prior not trained on."
    )
    for k, columns in enumerate(([*result["smooth"], *result["blind"]], kinds)):
        rows = [
            (name, *(f"{rates[kind][k]:.2%}" for kind in columns))
            for name, rates in by_design.items()
        ]
        header = (f"{kind} (blind)" if kind in result["blind"] else kind for kind in columns)
        page.add_table((TEST_LABELS[k], *header), rows)


def _add_calibration_table(page: Page, result: Result) -> None:
    page.add_paragraph(
        "The p-values and the power come from fits to a few summaries of a set. Here they are "
        "checked against direct simulation with fixed error bars, on the distorted curves. The "
        f"power is that to detect a gap of {REFERENCE_GAP:g} km at {REFERENCE_MASS:g} M☉."
    )
    set_count = result["sets"] // 2
    rows = [
        (
            name,
            format_rate(rate_at_1_percent, set_count),
            format_rate(rate_at_10_percent, set_count),
            *(f"{power:.1%}" for power in powers),
        )
        for name, (rate_at_1_percent, rate_at_10_percent, *powers) in result["simulated"].items()
    ]
    breaks = (f"Smooth: break at p ≤ {level}" for level in (0.01, 0.1))
    powers = (f"{test}: {kind} power" for test in TEST_LABELS for kind in ("stated", "simulated"))
    page.add_table(("Error bars", *breaks, *powers), rows)


def _add_published_eos_table(page: Page, result: Result) -> None:
    if not (published := result["published"]):
        return
    names, rates = np.array(list(published)), np.array(list(published.values()))
    smooth = ~np.char.startswith(names, "PT")
    page.add_paragraph(
        f"False alarms on the {len(names)} one-branch tables in LALSuite's wheel that reach 2 M☉, "
        f"from {result['sets'] // 8:,} sets a table. The {smooth.sum()} outside its PT series "
        "count as smooth. None was trained on, but they are not a blind test: an earlier null was "
        "designed with their shapes in view."
    )
    labels = [(test, *design) for design in PUBLISHED_TABLE_DESIGNS for test in TEST_LABELS]
    rows = [
        (
            *label,
            *(f"{part.mean():.2%}" for part in (column, column[smooth])),
            f"{column.max():.1%} ({names[column.argmax()]})",
        )
        for label, column in zip(
            [*labels, (BASELINE_MODEL, *PUBLISHED_TABLE_DESIGNS[0])], rates.T, strict=True
        )
    ]
    page.add_table(("Test", "Stars", "Errors", "Mean", "Mean of the smooth", "Worst table"), rows)


def _add_real_data_table(page: Page, result: Result) -> None:
    verdicts = {
        REAL_DATA_LABELS[name]: DetectionResult(**fields) for name, fields in result["real"].items()
    }
    rows = [
        (
            name,
            format_p_value(verdict.break_p_value),
            verdict.p_value_text,
            f"{verdict.break_power:.0%}",
            verdict.meaning,
        )
        for name, verdict in verdicts.items()
    ]
    p_values = (f"{test}: p" for test in TEST_LABELS)
    page.add_table(
        ("Real stars", *p_values, "Chance of a break, given 1 km at 1.5 M☉", "Verdict"), rows
    )


def _add_planning_figures(page: Page, result: Result) -> None:
    for kind, by_gap in result["planning"].items():
        count_label, error_label, description = PLANNING_MAP_LABELS[kind]
        figure, grid = create_panels(len(PLANNING_GAPS), len(TEST_LABELS), sharex=True, sharey=True)
        for (test, gap), axes in np.ndenumerate(grid):
            rates = np.array(by_gap)[gap, ..., test]
            image = axes.imshow(rates, origin="lower", vmin=0, vmax=1, cmap="Blues", aspect="auto")
            for (y, x), rate in np.ndenumerate(rates):
                color = "white" if rate > 0.6 else "black"
                axes.text(x, y, f"{rate:.2f}", ha="center", va="center", color=color, size="small")
            axes.set_xticks(range(len(PLANNING_COUNTS)), PLANNING_COUNTS)
            axes.set_yticks(range(len(PLANNING_ERRORS[kind])), PLANNING_ERRORS[kind])
            axes.set_title(f"{TEST_LABELS[test]}, ΔR = {PLANNING_GAPS[gap]} km")
        figure.supxlabel(f"{count_label} (uneven steps)")
        figure.supylabel(f"{error_label} (uneven steps)")
        figure.colorbar(image, ax=grid, label="Detection rate")
        page.add_figure(
            figure,
            f"How many {count_label.lower()}, at what error, "
            f"reveal a gap at {REFERENCE_MASS:g} M☉? "
            f"{description} from 1 M☉ to the maximum. {result['sets'] // 8:,} sets a cell, on the "
            f"{result['curves']} curves. A verdict's power averages over all one-branch curves "
            "instead, and can be lower.",
        )

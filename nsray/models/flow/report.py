"""Study report section on the flow detectors: Figures 2 to 8 of Carvalho et al."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from nsray.models.evaluation.detector_evaluation import (
    CAMPAIGN_LABEL_PREFIX,
    CRITICAL_MASSES,
    RADIUS_GAPS,
)
from nsray.models.evaluation.rate_formatting import describe_noise, draw_rates, format_rate
from nsray.reports.escaping import escape_mathtext
from nsray.reports.page import (
    BLUE,
    COLORS,
    GREY,
    MASS_LABEL,
    RADIUS_LABEL,
    RED,
    Page,
    create_panels,
)

Result = dict[str, Any]

GAP_LABEL, RATE_LABEL = "ΔR [km]", "Detection rate"
# (noise, M_c in M☉, first ΔR in km on the paper's grid above the stated one, rate for 15 stars)
PUBLISHED_RATES = [
    ("Set 1", 1.5, 0.6, 0.95),
    ("Set 0", 1.5, 0.6, 1.0),
    ("Set 1", 1.5, 0.8, 1.0),
    ("Set 2", 1.5, 1.0, 1.0),
    ("Set 0", 1.8, 1.2, 1.0),
    ("Set 1", 1.8, 1.8, 1.0),
    ("Set 2", 1.8, 2.6, 1.0),
]


def add_sections(page: Page, results: dict[str, Result]) -> None:
    """Append the figures and tables of the flow detectors, after arXiv:2403.09398.

    Parameters
    ----------
    page : Page
        Report to append to.
    results : dict of str to dict
        Evaluation results by model name; at least one.
    """
    flows = list(results.values())
    primary = max(flows, key=lambda flow: (flow["noise"] == "Set 1", flow["stars"]))
    same_noise_flows = [flow for flow in flows if flow["noise"] == primary["noise"]]
    page.add_heading("Flow detectors")
    page.add_paragraph(
        "After Carvalho, Ferreira, Providência and Bejger (arXiv:2403.09398). "
        "The figures use one threshold for each flow, set for 1% false alarms on the "
        f"calibration split. Rates rest on {primary['sets']:,} sets from test curves; bands and "
        "brackets are 95% binomial intervals."
    )
    page.add_table(
        ("Flow", "Its sets"), [(_format_label(flow), _describe_sets(flow)) for flow in flows]
    )
    _add_example_figure(page, primary)
    _add_score_histograms(page, same_noise_flows)
    _add_detection_figures(page, flows, same_noise_flows)
    _add_roc_figure(page, flows)
    _add_twin_results(page, primary)
    _add_paper_comparison(page, flows)
    _add_control_results(page, flows, primary)


def _format_label(flow: Result) -> str:
    return f"{flow['noise']}, {flow['stars']} stars"


def _describe_sets(*flows: Result) -> str:
    """Describe the star counts and the noise of flows that have the same noise."""
    counts = " or ".join(map(str, sorted({flow["stars"] for flow in flows})))
    return f"{counts} stars with {describe_noise(flows[0]['noise'])}"


def _describe_sets_by_noise(flows: list[Result]) -> str:
    noises = dict.fromkeys(flow["noise"] for flow in flows)
    return "; ".join(
        _describe_sets(*(flow for flow in flows if flow["noise"] == noise)) for noise in noises
    )


def _choose_line_style(flow: Result, flows: list[Result]) -> dict[str, str]:
    noises = sorted({other["noise"] for other in flows})
    has_fewer_stars = flow["stars"] < max(other["stars"] for other in flows)
    color = COLORS[noises.index(flow["noise"]) % len(COLORS)]
    return {"color": color, "linestyle": "--" if has_fewer_stars else "-"}


def _get_detection_rates(flow: Result, mass: float, kind: str = "single") -> list[float]:
    return [point[kind] for point in flow["detection"][str(mass)]]


def _add_example_figure(page: Page, flow: Result) -> None:
    figure, axes = create_panels()
    mass, radius = np.array(flow["example"]["curve"])
    upper = np.append(1.5, mass[mass > 1.5])
    axes.plot(radius, mass, color=RED, label="one branch")
    axes.plot(np.interp(upper, mass, radius) - 1, upper, color="black", label="second branch")
    for key, marker, color in (("one", "o", RED), ("two", "^", "black")):
        m, r, dm, dr, _ = np.transpose(flow["example"][key])
        axes.errorbar(r, m, dm, dr, marker, color=color, markersize=4, linewidth=0.7)
    axes.axhline(1.5, color=GREY, linestyle=":", label="$M_c$")
    axes.set(
        xlabel=RADIUS_LABEL,
        ylabel=MASS_LABEL,
        ylim=(0.8, None),
        xlim=(radius[-1] - 2, radius[-1] + 3),
    )
    axes.legend()
    page.add_figure(
        figure,
        f"A curve shifted by 1 km above 1.5 M☉, and from each a set of {_describe_sets(flow)}. "
        "After their Figure 2.",
    )


def _draw_score_histogram(axes: Any, flow: Result, groups: dict[str, Any], colors: Any) -> None:
    """Use an arcsinh axis: linear near the null distribution, logarithmic far from it."""
    null_scores = flow["controls"]["Test curves of its own ensemble"]["scores"]
    center, width = np.median(null_scores), flow["threshold"] - np.median(null_scores)

    def to_axis(score: Any) -> Any:
        return np.arcsinh((score - center) / width)

    def to_score(position: Any) -> Any:
        return center + width * np.sinh(position)

    max_score = max(null_scores[-1], *(np.quantile(scores, 0.995) for scores in groups.values()))
    bins = to_score(np.linspace(to_axis(null_scores[0]), to_axis(max_score), 61))
    axes.hist(null_scores, bins, color="0.8", label="one branch")
    for (label, scores), color in zip(groups.items(), colors, strict=False):
        axes.hist(scores, bins, histtype="step", color=color, label=label)
    axes.axvline(flow["threshold"], color="black")
    axes.set_xscale("function", functions=(to_axis, to_score))
    axes.set(
        xticks=[float(f"{round(tick):.2g}") for tick in bins[::10]], xlim=bins[[0, -1]], yticks=[]
    )
    axes.set(
        xlabel="Negative log-likelihood (arcsinh scale)", ylabel="Sets", title=_format_label(flow)
    )


def _add_score_histograms(page: Page, flows: list[Result]) -> None:
    figure, row = create_panels(len(flows) + (len(flows) > 1), squeeze=False)
    for axes, flow in zip(row[0], flows, strict=False):
        groups = {
            f"{RADIUS_GAPS[k]} km": flow["detection"]["1.5"][k]["scores"] for k in (2, 4, 8, 12)
        }
        _draw_score_histogram(axes, flow, groups, colormaps["viridis"]([0.85, 0.6, 0.3, 0.0]))
    row[0, 0].legend(fontsize="small")
    if len(flows) > 1:
        for flow in flows:
            excess = np.subtract(flow["detection"]["1.5"][12]["scores"], flow["threshold"])
            bins = np.sinh(np.linspace(-2, 7, 60))
            row[0, -1].hist(excess, bins, histtype="step", label=_format_label(flow))
        row[0, -1].axvline(0, color="black")
        row[0, -1].set(
            xscale="asinh",
            xlabel="Score above the threshold (arcsinh scale)",
            yticks=[],
            title="2.4 km",
        )
        row[0, -1].set_xticks([0, 10, 100], ["0", "10", "100"])
        row[0, -1].legend(fontsize="small")
    page.add_figure(
        figure,
        f"Scores for gaps at 1.5 M☉, from {_describe_sets(*flows)}. "
        "The vertical line is the threshold. "
        "The axis is linear near the one-branch scores, and logarithmic far from them. "
        "After their Figure 3.",
    )


def _add_detection_figures(page: Page, flows: list[Result], same_noise_flows: list[Result]) -> None:
    figure, axes = create_panels()
    for flow in same_noise_flows:
        for mass, color in zip(CRITICAL_MASSES, ("black", RED, BLUE), strict=True):
            style = _choose_line_style(flow, flows) | {
                "color": color,
                "label": f"{mass} M☉, {flow['stars']} stars",
            }
            draw_rates(axes, RADIUS_GAPS, _get_detection_rates(flow, mass), flow["sets"], **style)
    axes.set(xlabel=GAP_LABEL, ylabel=RATE_LABEL, title=same_noise_flows[0]["noise"])
    axes.legend(fontsize="small")
    page.add_figure(
        figure,
        f"Detection for each critical mass, from {_describe_sets(*same_noise_flows)}"
        + (
            ""
            if same_noise_flows[0]["noise"].startswith(CAMPAIGN_LABEL_PREFIX)
            else ", with a star on each branch"
        )
        + ". After their Figure 4.",
    )
    figure, row = create_panels(2, sharey=True)
    for axes, mass in zip(row, (1.5, 1.8), strict=True):
        for flow in flows:
            style = _choose_line_style(flow, flows) | {"label": _format_label(flow)}
            draw_rates(axes, RADIUS_GAPS, _get_detection_rates(flow, mass), flow["sets"], **style)
        axes.set(xlabel=GAP_LABEL, title=f"$M_c$ = {mass} M☉")
    row[0].set_ylabel(RATE_LABEL)
    row[0].legend(fontsize="small")
    page.add_figure(
        figure, f"Detection from {_describe_sets_by_noise(flows)}. After their Figure 5."
    )


def _add_roc_figure(page: Page, flows: list[Result]) -> None:
    figure, row = create_panels(3, sharey=True)
    titles = {"1.5": "$M_c$ = 1.5 M☉", "1.8": "$M_c$ = 1.8 M☉", "all": "All three $M_c$"}
    for axes, (key, title) in zip(row, titles.items(), strict=True):
        for flow in flows:
            curve = flow["roc"][key]
            label = f"{_format_label(flow)}: {curve['area']:.3f}"
            axes.plot(curve["false"], curve["true"], label=label, **_choose_line_style(flow, flows))
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
        axes.set(xlabel="False-alarm rate", title=title)
        axes.legend(title="Area", fontsize="small", loc="lower right")
    row[0].set_ylabel(RATE_LABEL)
    page.add_figure(
        figure,
        f"ROC curves, pooled over ΔR from 0.2 to 2.4 km, from {_describe_sets_by_noise(flows)}. "
        "After their Figures 6 and 7.",
    )


def _add_twin_results(page: Page, flow: Result) -> None:
    figure, axes = create_panels()
    groups = {escape_mathtext(name): result["scores"] for name, result in flow["twins"].items()}
    _draw_score_histogram(axes, flow, groups, COLORS)
    figure.legend(fontsize="small", loc="outside lower center")
    page.add_figure(
        figure,
        f"Solved twin curves beside shifted ones, from {_describe_sets(flow)}; "
        "after their Figure 8. The paper's microscopic model (Benić et "
        "al. 2015) is not public: the stand-in is a constant-sound-speed hybrid with its M_c and "
        "ΔR. Solved curves are sampled with no demand for a star on each branch.",
    )
    rows = [
        (name, format_rate(result["single"], flow["sets"]))
        for name, result in flow["twins"].items()
    ]
    page.add_table(("Curve", f"Detected, from {_describe_sets(flow)}"), rows)


def _add_paper_comparison(page: Page, flows: list[Result]) -> None:
    rows = []
    for flow in (result for result in flows if result["stars"] == 15):
        for noise, mass, gap, published_rate in PUBLISHED_RATES:
            if noise == flow["noise"]:
                point, set_count = (
                    flow["detection"][str(mass)][RADIUS_GAPS.index(gap)],
                    flow["sets"],
                )
                rates = [format_rate(point[kind], set_count) for kind in ("single", "own")]
                control_rates = [
                    format_rate(point[kind], set_count // 4)
                    for kind in ("unconditional", "baseline")
                ]
                rows.append(
                    (
                        _describe_sets(flow),
                        mass,
                        gap,
                        f"{published_rate:.0%}",
                        *rates,
                        *control_rates,
                    )
                )
    if rows:
        page.add_paragraph("Each detection rate that the paper states, for 15 stars, beside ours.")
        header = (
            "Sets",
            "M_c",
            GAP_LABEL,
            "Paper",
            "Ours",
            "By p-value",
            "Any masses",
            "χ² baseline",
        )
        page.add_table(header, rows)


def _add_control_results(page: Page, flows: list[Result], primary: Result) -> None:
    page.add_paragraph(
        "False alarms, where the paper sets 1%: with the single threshold, and then with the "
        "p-value, which knows the error bars. An alarm says only that the stars are unlike the "
        "ensemble, so one-branch curves of other shapes raise many."
    )
    rows = [
        (
            _format_label(flow),
            name,
            *(format_rate(result[kind], flow["sets"]) for kind in ("single", "own")),
        )
        for flow in flows
        for name, result in flow["controls"].items()
    ]
    page.add_table(("Flow", "One-branch sets", "Single threshold", "p ≤ 0.01"), rows)
    figure, row = create_panels(3, sharey=True)
    kinds = {
        "single": ("flow", 1),
        "own": ("flow, by p-value", 1),
        "unconditional": ("flow, any masses", 4),
        "baseline": ("χ² fit to the ensemble", 4),
    }
    for axes, mass in zip(row, CRITICAL_MASSES, strict=True):
        for kind, (label, divisor) in kinds.items():
            draw_rates(
                axes,
                RADIUS_GAPS,
                _get_detection_rates(primary, mass, kind),
                primary["sets"] // divisor,
                label=label,
            )
        axes.set(xlabel=GAP_LABEL, title=f"$M_c$ = {mass} M☉")
    row[0].set_ylabel(RATE_LABEL)
    row[0].legend(fontsize="small")
    page.add_figure(
        figure,
        f"From {_describe_sets(primary)}: "
        "the flow beside a plain χ² fit, which uses the error bars, "
        "both at 1% false alarms. “Any masses” drops the demand for a star on each branch.",
    )

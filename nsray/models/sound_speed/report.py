"""Study report section on the sound-speed estimators: the figures of Chatterjee et al."""

from typing import Any

import numpy as np

from nsray.models.sound_speed.metrics import (
    DENSITIES,
    EXTENDED_DENSITIES,
    HISTOGRAM_RANGES,
    MASSES,
    RADII,
)
from nsray.reports.page import (
    BLUE,
    COLORS,
    GREEN,
    GREY,
    MASS_LABEL,
    ORANGE,
    RADIUS_LABEL,
    RED,
    Page,
    create_panels,
)

Result = dict[str, Any]

DENSITY_LABEL = r"$\varepsilon/\varepsilon_0$"
_EXTENDED_TICKS = (2, 5, 10, 20, 50)
QUANTITY_LABELS = {"cs2": "$c_s^2$", "anomaly": r"Trace anomaly $\Delta$"}


def add_sections(page: Page, results: dict[str, Result]) -> None:
    """Append the figures and tables of the sound-speed estimators, after arXiv:2302.13648.

    Parameters
    ----------
    page : Page
        Report to append to.
    results : dict of str to dict
        Evaluation results by model name. The figures of a single model show the first.
    """
    name, primary = next(iter(results.items()))
    page.add_heading("The speed of sound")
    page.add_paragraph(
        "After Chatterjee, Sudhakaran and Mallick (arXiv:2302.13648). "
        f"The figures show the model “{name}” on {primary['rebuilt']:,} test equations of state, "
        f"each rebuilt from one set of {primary['mocks']}. "
        "Where the stars say nothing, the network answers with "
        "the prior's mean, so a band narrower than the prior's is not a measurement."
    )
    _add_example_figure(page, primary["example"])
    _add_loss_tables(page, results)
    _add_distribution_figures(page, primary)
    _add_paper_comparison(page, primary)
    if len(results) > 1:
        _add_model_comparison(page, results)


def _add_example_figure(page: Page, example: Result) -> None:
    figure, (left, right) = create_panels(2, sharex=True, sharey=True)
    mass, radius, mass_error, radius_error, _ = np.transpose(example["stars"])
    left.errorbar(radius, mass, mass_error, radius_error, "o", markersize=3, linewidth=0.6)
    low, *_, high = example["prior"]
    right.fill_betweenx(MASSES, low, high, color="0.88", label="prior, 90%")
    for axes, key, color in ((left, "true", RED), (right, "true", RED), (right, "rebuilt", BLUE)):
        for k, branch in enumerate(example[key]):
            axes.plot(*branch, color=color, label=None if k else key)
    left.set(xlabel=RADIUS_LABEL, ylabel=MASS_LABEL, xlim=(6, 20), ylim=(0.3, None))
    right.set(xlabel=RADIUS_LABEL)
    right.legend()
    page.add_figure(
        figure,
        "The first test curve, its mock stars, and its rebuilding. After their Figures 2 and 5.",
    )


def _add_loss_tables(page: Page, results: dict[str, Result]) -> None:
    for name, result in results.items():
        page.add_paragraph(
            f"The model “{name}”, on {result['sets']:,} test sets of each mass distribution, "
            f"each of {result['mocks']}."
        )
        rows = [_format_row("Loss of ignoring the stars", result["blind_loss"], ".4f")]
        for masses, kind in result["kinds"].items():
            rows += [
                _format_row(f"Loss, {masses} masses", kind["loss"], ".4f"),
                _format_row("… coverage of the 90% interval", kind["coverage"], ".1%"),
                _format_row("… its width over the prior's", kind["width"], ".2f"),
                _format_row("… spread of the outputs", kind["spread"], ".3f"),
            ]
        page.add_table(("ε [MeV/fm³]", *result["places"], "Mean"), rows)
    errors = [
        (name, mass, f"{mean:+.2f}", f"{rms:.2f}", f"{missing:.1%}")
        for name, result in results.items()
        for mass, (mean, rms, missing) in result["radius_errors"].items()
    ]
    page.add_table(
        ("Model", "Mass [M☉]", "Rebuilt − true radius [km]", "Its RMS", "No such star"), errors
    )


def _format_row(label: str, values: list[float], format_spec: str) -> list[str]:
    return [label, *(format(value, format_spec) for value in (*values, np.mean(values)))]


def _draw_distribution(
    axes: Any, x: np.ndarray, quantity: str, distribution: Result, colormap: str = "Blues"
) -> None:
    y = np.linspace(*HISTOGRAM_RANGES[quantity], len(distribution["density"]) + 1)
    density = np.sqrt(distribution["density"])
    axes.pcolormesh(x, (y[1:] + y[:-1]) / 2, density, cmap=colormap, rasterized=True)
    styles = (("black", "90%"), (ORANGE, "65%"), (RED, "median"), (ORANGE, None), ("black", None))
    for line, (color, label) in zip(distribution["network"], styles, strict=True):
        axes.plot(x, line, color=color, label=label, linewidth=1.2)
    for line, label in zip(
        distribution["prior"][::2], ("prior: median, 90%", None, None), strict=True
    ):
        axes.plot(x, line, color=GREY, linestyle="--", label=label, linewidth=1)
    axes.axhline(1 / 3 if quantity == "cs2" else 0, color=GREY, linestyle=":", linewidth=0.8)
    axes.set(ylabel=QUANTITY_LABELS[quantity], xlabel=RADIUS_LABEL if x is RADII else DENSITY_LABEL)


def _add_figure_with_legend(page: Page, figure: Any, caption: str) -> None:
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4, frameon=False)
    page.add_figure(figure, caption)


def _add_distribution_figures(page: Page, result: Result) -> None:
    figure, row = create_panels(2)
    for axes, quantity in zip(row, HISTOGRAM_RANGES, strict=True):
        _draw_distribution(axes, DENSITIES, quantity, result["near"][quantity])
    _add_figure_with_legend(
        page,
        figure,
        "The rebuilt equations of state; dotted, the conformal value. The shade is the square "
        "root of their density. After their Figures 6 and 8.",
    )
    figure, grid = create_panels(2, 2)
    for row, (mass, profiles) in zip(grid, result["inside"].items(), strict=True):
        for axes, quantity in zip(row, HISTOGRAM_RANGES, strict=True):
            _draw_distribution(axes, RADII, quantity, profiles[quantity])
            axes.set_title(f"{mass} M☉")
        row[1].set_ylim(-0.15, 0.35)
    _add_figure_with_legend(
        page,
        figure,
        "The same inside stars, from the centre to the surface. After their Figures 7 and 9.",
    )
    figure, grid = create_panels(3, 2)
    for (base_axes, extended_axes, overlay_axes), quantity in zip(
        grid, HISTOGRAM_RANGES, strict=True
    ):
        _draw_distribution(base_axes, DENSITIES, quantity, result["near"][quantity], "Greens")
        _draw_distribution(extended_axes, EXTENDED_DENSITIES, quantity, result["far"][quantity])
        base_axes.set_title("Without the extension")
        extended_axes.set(
            title="With it", xscale="log", xlabel=f"{DENSITY_LABEL} (logarithmic scale)"
        )
        extended_axes.set_xticks(_EXTENDED_TICKS, map(str, _EXTENDED_TICKS))
        for key, color, hatch in (("near", GREEN, "//"), ("extended", BLUE, "\\\\")):
            band = result[key][quantity]["network"][1::2]
            overlay_axes.fill_between(
                DENSITIES, *band, facecolor="none", edgecolor=color, hatch=hatch
            )
        overlay_axes.fill_between(
            DENSITIES, *result["near"][quantity]["prior"][1::2], color="0.9", zorder=0
        )
        overlay_axes.set(
            title="Both 65% bands, over the prior's",
            xlabel=DENSITY_LABEL,
            ylabel=QUANTITY_LABELS[quantity],
        )
    _add_figure_with_legend(
        page,
        figure,
        "The extension to 90 ε₀ matches no pQCD pressure and changes nothing "
        "below 10 ε₀, so the paper's null result is built in. After their Figures 10 to 13.",
    )


def _add_paper_comparison(page: Page, result: Result) -> None:
    medians, anomaly = result["medians"]["network"], np.array(result["near"]["anomaly"]["network"])
    crossing = DENSITIES[anomaly[2] < 0]
    density_at_minimum = EXTENDED_DENSITIES[np.nanargmin(result["far"]["anomaly"]["network"][2])]
    rows = [
        ("Training loss", "0.0279", f"{result['train_loss']:.4f}"),
        ("Median c_s² of the first segment", "about 1/3", f"{medians[0]:.2f}"),
        ("Highest median c_s²", "near 3 ε₀ (450 MeV/fm³)", _format_peak(result)),
        (
            "Δ reaches zero (ours: its median)",
            "4 to 7 ε₀",
            f"{crossing[0]:.1f} ε₀" if len(crossing) else "never",
        ),
        ("Least Δ to 10 ε₀, 90% band", "−0.076", f"{anomaly[0].min():.3f}".replace("-", "−")),
        ("Least median Δ, with the extension", "near 18 ε₀", f"{density_at_minimum:.0f} ε₀"),
    ]
    for mass, published_center, published_minimum in (
        ("1.6", "1.7 to 3 ε₀", "0.185"),
        ("2.2", "2.4 to 6 ε₀", "−0.012"),
    ):
        profiles = result["inside"][mass]
        rows += [
            (
                f"Centre of a {mass} M☉ star (ours: 90%)",
                published_center,
                "{:.1f} to {:.1f} ε₀".format(*profiles["centre"]),
            ),
            (
                "Least Δ inside it, 90% band",
                published_minimum,
                f"{np.nanmin(profiles['anomaly']['network'][0]):.3f}",
            ),
        ]
    page.add_table(("Quantity", "Paper", "Ours"), rows)


def _format_peak(result: Result) -> str:
    medians = result["medians"]["network"]
    return f"{max(medians):.2f}, {result['places'][np.argmax(medians)]} MeV/fm³"


def _add_model_comparison(page: Page, results: dict[str, Result]) -> None:
    figure, axes = create_panels()
    for (name, result), color in zip(results.items(), COLORS, strict=False):
        distribution = result["near"]["cs2"]
        axes.plot(DENSITIES, distribution["network"][2], color=color, label=name)
        axes.plot(DENSITIES, distribution["prior"][2], color=color, linestyle="--", linewidth=0.8)
    axes.set(xlabel=DENSITY_LABEL, ylabel="Median $c_s^2$")
    axes.legend()
    page.add_figure(figure, "Each model's median, and dashed that of its prior after the cuts.")
    rows = [
        (
            name,
            f"{result['metrics']['test_loss']:.4f}",
            f"{np.mean(result['blind_loss']):.4f}",
            _format_peak(result),
        )
        for name, result in results.items()
    ]
    page.add_table(("Model", "Test loss", "Ignoring the stars", "Highest median c_s²"), rows)

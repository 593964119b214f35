"""The posterior report: an HTML page, each figure as PDF and CSV, and LaTeX for a paper."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nsray.errors import InputError
from nsray.inference.checks.pulls import Pull
from nsray.inference.multiple_priors import Posteriors, index_by_prior
from nsray.inference.results import Posterior
from nsray.io.stored import storage
from nsray.io.stored.output_directory import OutputDirectory
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL
from nsray.quantities import PRIMARY_QUANTITIES
from nsray.reports.observation_effect_tables import build_before_after_table, build_pull_table
from nsray.reports.page import Page
from nsray.reports.paper.method import describe_method
from nsray.reports.paper.tables import format_latex_tables
from nsray.reports.posterior_figures import report_figures
from nsray.reports.posterior_figures.style import format_percent, journal_style
from nsray.reports.posterior_tables import (
    build_prior_table,
    build_result_table,
    describe_prior_sensitivity,
    format_conclusions,
)

_FIGURE_NAMES = (
    "mass_radius",
    "last_input",
    "priors",
    *report_figures.BAND_CAPTIONS,
    "twins",
    "corner",
)
_PAPER_FILES = ("paper/table.tex", "paper/method.tex", "paper/references.bib")
# Every file that `write_report` may write
REPORT_FILES = (
    "report.html",
    *_PAPER_FILES,
    *(f"figures/{name}.{suffix}" for name in _FIGURE_NAMES for suffix in ("pdf", "csv")),
)


@dataclass
class _ReportWriter:
    page: Page
    output_directory: str
    written_files: list[str] = field(default_factory=list)

    def add_figure_with_files(
        self,
        name: str,
        build_figure: Callable[[], report_figures.ReportFigure],
        min_width: float = 0,
    ) -> None:
        """Add a figure at least `min_width` inches wide, or the reason why it cannot be drawn."""
        try:
            report_figure = build_figure()
        except InputError as error:
            self.page.add_paragraph(f"The figure {name} is left out. {error}")
            return
        files = [f"figures/{name}.pdf", f"figures/{name}.csv"]
        report_figure.write(f"{self.output_directory}/figures/{name}")
        zoom = max(1.35, min_width / report_figure.figure.get_figwidth())
        self.page.add_figure(report_figure.figure, report_figure.caption, zoom, files)
        self.written_files += files


def save_report(
    posteriors: Posteriors,
    folder: storage.Location,
    level: float = DEFAULT_CREDIBLE_LEVEL,
    before: Posterior | None = None,
    last: str = "",
    pulls: Sequence[Pull] | None = None,
) -> None:
    """Write report.html, figures/ and paper/ into a directory.

    Figures of an earlier report that this one does not contain are removed.

    Parameters
    ----------
    posteriors : Posterior or mapping of str to Posterior or InputError
        One posterior, or one per prior name as `infer_each` returns them.
    folder : str or path-like
        Output directory.
    level : float, default 0.9
        Credible level, between 0 and 1.
    before : Posterior, optional
        The posterior without the last input, for a before-and-after section.
    last : str, optional
        Name of that input.
    pulls : sequence of Pull, optional
        Leave-one-out shifts to tabulate.

    Raises
    ------
    InputError
        If a file that nsray did not write would be replaced, `posteriors` holds no posterior, or
        `level` is not between 0 and 1.
    """
    with OutputDirectory(folder, REPORT_FILES) as output:
        with output.stage_files() as draft:
            written_files = write_report(posteriors, draft, level, before, last, pulls)
        output.delete_files("figures", exclude=written_files)


def write_report(
    posteriors: Posteriors,
    output_directory: storage.Location,
    level: float = DEFAULT_CREDIBLE_LEVEL,
    before: Posterior | None = None,
    last: str = "",
    pulls: Sequence[Pull] | None = None,
) -> list[str]:
    """Write the files of `save_report`, without protecting existing files.

    Parameters
    ----------
    posteriors : Posterior or mapping of str to Posterior or InputError
        One posterior, or one per prior name. All but the comparison of priors uses the first.
    output_directory : str or path-like
        An empty directory.
    level, before, last, pulls
        As in `save_report`.

    Returns
    -------
    list of str
        The written files, relative to `output_directory`.

    Raises
    ------
    InputError
        If `posteriors` holds no posterior, or `level` is not between 0 and 1.
    """
    valid_posteriors = index_by_prior(posteriors)
    summaries = {name: result.summary(level) for name, result in valid_posteriors.items()}
    posterior, summary = next(zip(valid_posteriors.values(), summaries.values(), strict=True))
    page = Page("The equation of state, given these observations")
    writer = _ReportWriter(page, str(output_directory))
    with journal_style():
        page.add_paragraph(" ".join([_format_headline(summary), *format_conclusions(summary)]))
        writer.add_figure_with_files(
            "mass_radius",
            partial(report_figures.build_mass_radius_figure, posterior, level),
            min_width=6.5,
        )
        page.add_table(*build_result_table(summary))
        if before:
            page.add_heading(f"Before and after {last or 'the last input'}")
            page.add_table(*build_before_after_table(before.summary(level), summary))
            writer.add_figure_with_files(
                "last_input",
                partial(report_figures.build_before_after_figure, posterior, before, level),
            )
        if pulls:
            page.add_heading("The pull of each observation")
            page.add_paragraph(
                "Each median and each ln B with the observation, less that without it. The p-value "
                "is the observation's, given the rest. A dash was not measured."
            )
            page.add_table(*build_pull_table(pulls))
        if isinstance(posteriors, Mapping) and len(posteriors) > 1:
            prior_summaries = {
                name: summaries.get(name, {"refusal": str(result)})
                for name, result in posteriors.items()
            }
            page.add_heading("Under each prior")
            page.add_paragraph(
                " ".join(
                    [
                        *describe_prior_sensitivity(prior_summaries),
                        f"All else here is under {next(iter(valid_posteriors))}.",
                    ]
                )
            )
            page.add_table(*build_prior_table(prior_summaries))
            writer.add_figure_with_files(
                "priors", partial(report_figures.build_priors_figure, valid_posteriors, level)
            )
        _add_band_and_corner_figures(writer, posterior, level)
        if summary["hypotheses"].get("twins", {}).get("max_mass"):
            page.add_heading("If there are twins")
            writer.add_figure_with_files(
                "twins", partial(report_figures.build_twins_figure, posterior, level)
            )
    _add_observation_table(page, posterior)
    method = describe_method(valid_posteriors, level)
    page.add_heading("Method")
    page.add_paragraph(method.text)
    page.add_paragraph(
        "The error of a Bayes factor is from sampling alone. "
        f"For a paper: {', '.join(_PAPER_FILES)}."
    )
    for name, text in zip(
        _PAPER_FILES, (format_latex_tables(summaries), method.latex, method.bibtex), strict=True
    ):
        storage.write_bytes(f"{output_directory}/{name}", text.encode())
    page.write(f"{output_directory}/report.html")
    return ["report.html", *_PAPER_FILES, *writer.written_files]


def _format_headline(summary: dict[str, Any]) -> str:
    estimates = [
        "{0} = {median:{1}}{2} ({low:{1}} to {high:{1}})".format(
            quantity.symbol, quantity.summary_format, quantity.unit.suffix, **summary[quantity.name]
        )
        for quantity in PRIMARY_QUANTITIES
        if summary[quantity.name]
    ]
    level, prior = format_percent(summary["level"]), summary["prior"]
    return f"{' and '.join(estimates)}: medians and {level} intervals, with the {prior} prior."


def _add_band_and_corner_figures(writer: _ReportWriter, posterior: Posterior, level: float) -> None:
    writer.page.add_heading("Stars and matter")
    writer.page.add_paragraph(
        "A band counts the equations of state that reach that mass or density, and is paler where "
        "fewer than half do. The dotted line is the median density at the centre of the densest "
        "stable star: beyond it, stars say nothing."
    )
    for name in report_figures.BAND_CAPTIONS:
        writer.add_figure_with_files(
            name, partial(report_figures.build_band_figure, posterior, name, level)
        )
    writer.add_figure_with_files(
        "corner", partial(report_figures.build_corner_figure, posterior, level)
    )


def _add_observation_table(page: Page, posterior: Posterior) -> None:
    page.add_heading("Observations")
    rows = [
        (
            number,
            observation.name,
            observation.reading or observation.kind,
            observation.reference.label if observation.reference else "",
        )
        for number, observation in enumerate(posterior.observations, 1)
    ]
    page.add_table(("", "Name", "Read as", "Reference"), rows)

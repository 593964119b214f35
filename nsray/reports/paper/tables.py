"""LaTeX tables of a posterior. They require no LaTeX package."""

import re

from nsray.inference.multiple_priors import Posteriors, index_by_prior
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL
from nsray.reports.escaping import escape_latex
from nsray.reports.posterior_tables import (
    Summary,
    Table,
    build_prior_table,
    build_result_table,
    format_log_bayes_factor,
)

_INTERVAL = re.compile(r"([\d.]+) −([\d.]+) \+([\d.]+)")
_NUMBER = re.compile(r"(< |below |above )?([-+]?[\d.]+)(?:e([-+]\d+))?( ± [\d.]+)?")


def latex_table(posteriors: Posteriors, level: float = DEFAULT_CREDIBLE_LEVEL) -> str:
    """Format the results under each hypothesis, and under each of several priors, as LaTeX.

    Parameters
    ----------
    posteriors : Posterior or mapping of str to Posterior or InputError
        One posterior, or one per prior name as `infer_each` returns them.
    level : float, default 0.9
        Credible level, between 0 and 1.

    Returns
    -------
    str
        A ``table*`` environment for the first posterior, and with several priors a second one that
        compares them.

    Raises
    ------
    InputError
        If `posteriors` holds no posterior, or `level` is not between 0 and 1.
    """
    valid_posteriors = index_by_prior(posteriors)
    return format_latex_tables(
        {name: posterior.summary(level) for name, posterior in valid_posteriors.items()}
    )


def format_latex_tables(summaries: dict[str, Summary]) -> str:
    """Format the tables of `latex_table` from summaries that are already computed.

    Parameters
    ----------
    summaries : dict of str to dict
        Output of `Posterior.summary` by prior name; at least one.

    Returns
    -------
    str
        LaTeX source.
    """
    first = next(iter(summaries.values()))
    intervals = f"Medians and central {100 * first['level']:g}% credible intervals"
    bayes_factors = [
        f"ln B for {description} is {text.replace('-', '−')}."
        for feature, description in (("twins", "twins"), ("transition", "a first-order transition"))
        if (text := format_log_bayes_factor(first, feature))
    ]
    header, rows = build_result_table(first)
    caption = " ".join([f"{intervals}, with the {first['prior']} prior.", *bayes_factors])
    source = _format_table((["", *header[1:]], rows), caption, "posterior")
    if len(summaries) > 1:
        source += "\n" + _format_table(
            build_prior_table(summaries), f"{intervals} under each prior.", "priors"
        )
    return source


def _format_table(table: Table, caption: str, label: str) -> str:
    header, rows = table
    body = [
        " & ".join([escape_latex(name), *map(_format_cell, cells)]) + r" \\"
        for name, *cells in rows
    ]
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\renewcommand{\arraystretch}{1.3}",
        rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
        r"\hline\hline",
        " & ".join(map(escape_latex, header)) + r" \\",
        r"\hline",
        *body,
        r"\hline\hline",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _format_cell(text: str) -> str:
    if match := _INTERVAL.fullmatch(text):
        return "${}_{{-{}}}^{{+{}}}$".format(*match.groups())
    if match := _NUMBER.fullmatch(text):
        bound, value, exponent, error = match.groups("")
        sign = {"above ": ">", "": ""}.get(bound, "<")
        value += rf" \times 10^{{{int(exponent)}}}" if exponent else ""
        return f"${sign}{value}{error}$".replace("±", r"\pm")
    return escape_latex(text)

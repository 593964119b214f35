"""Tables of the effect of individual observations on a posterior."""

import math
from collections.abc import Sequence

from nsray.inference.checks.pulls import Pull
from nsray.quantities import PRIMARY_QUANTITIES
from nsray.reports.posterior_tables import Summary, Table, build_prior_table

_PULL_COLUMNS = {
    **{
        quantity.name: (quantity.heading, f"+{quantity.summary_format}")
        for quantity in PRIMARY_QUANTITIES
    },
    "log_bayes_factor_twins": ("ln B twins", "+.1f"),
    "log_bayes_factor_transition": ("ln B transition", "+.1f"),
    "p_value": ("p-value", ".2g"),
}


def build_before_after_table(before: Summary, after: Summary) -> Table:
    """Tabulate the posterior before and after adding observations.

    The evidence is omitted, because evidences of different data are not comparable.

    Parameters
    ----------
    before, after : dict
        Output of `Posterior.summary` without and with the added observations.

    Returns
    -------
    header : list of str
        Column labels.
    rows : list of list of str
        Formatted cells.
    """
    header, rows = build_prior_table({"Before": before, "After": after})
    columns = [index for index, name in enumerate(header) if name != "ln evidence"][1:]
    return ["", *(header[index] for index in columns)], [
        [row[0], *(row[index] for index in columns)] for row in rows
    ]


def build_pull_table(pulls: Sequence[Pull]) -> Table:
    """Tabulate the leave-one-out shifts, one row per observation.

    Parameters
    ----------
    pulls : sequence of Pull
        The shifts. NaN is formatted as a dash.

    Returns
    -------
    header : list of str
        Column labels.
    rows : list of list of str
        Formatted cells.
    """
    rows = [
        [
            pull.name,
            *(
                _format_value(getattr(pull, key), format_spec)
                for key, (_, format_spec) in _PULL_COLUMNS.items()
            ),
            "in tension" if pull.tension else "",
        ]
        for pull in pulls
    ]
    return ["Pull of", *(label for label, _ in _PULL_COLUMNS.values()), ""], rows


def _format_value(value: float, format_spec: str) -> str:
    return "—" if math.isnan(value) else format(value, format_spec.replace("+", "+z"))

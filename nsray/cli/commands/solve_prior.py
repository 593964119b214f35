"""`nsray solve` on a prior: summary statistics of its draws."""

from dataclasses import replace
from typing import Any

from nsray.cli.diagnostics import logger
from nsray.cli.output import print_json, print_table
from nsray.eos.priors.registry import get_prior_name
from nsray.io.fixed_priors import read_any_prior
from nsray.quantities import get_quantity
from nsray.reports.solved.prior import MAX_MASS_THRESHOLD, plot_draws, summarize_draws, write_draws
from nsray.stellar.curves import check_mass
from nsray.stellar.solver import solve


def solve_prior(
    source: str,
    masses: list[float],
    draws: int | None,
    seed: int,
    tolerance: float,
    out: str | None,
    plot: str | None,
    json: bool,
) -> None:
    """Solve draws from a prior, and print their summary.

    Parameters
    ----------
    source : str
        A prior's name, its YAML file, or a directory of tables.
    masses : list[float]
        Masses at which to summarize the stars, in M☉.
    draws : int | None
        Number of draws; None for 10,000, or for the size of a fixed set.
    seed : int
        Seed of the draws.
    tolerance : float
        Relative error allowed in mass and radius.
    out : str | None
        File for the table of draws.
    plot : str | None
        File for the figure.
    json : bool
        Whether to print JSON instead of a table.

    Raises
    ------
    InputError
        If `source` is not a prior, or a mass is not positive.
    """
    prior = read_any_prior(source)
    for mass in masses:
        check_mass(mass)
    default_count = len(prior.members.names) if prior.is_finite_set else 10_000
    curves = solve(prior.sample(draws or default_count, seed), tolerance)
    summary = {"name": get_prior_name(prior), "description": prior.describe()}
    if out:
        write_draws(curves, masses, out)
        logger.info(f"Wrote {out}")
    if plot:
        plot_draws(curves, plot)
        logger.info(f"Wrote {plot}")
    (print_json if json else _print_summary)(summary | summarize_draws(curves, masses))


def _print_summary(summary: dict[str, Any]) -> None:
    print(f"{summary['name']}: {summary['description']}")
    rows = []
    for entry in summary["quantities"]:
        quantity = get_quantity(entry["name"])
        symbol = (
            quantity.symbol if entry["mass"] is None else f"{quantity.symbol}({entry['mass']:g})"
        )
        template = "{median:{0}} ({low:{0}} to {high:{0}})"
        cells = [
            template.format(quantity.summary_format, **interval) if interval else "none"
            for interval in (entry["all"], entry["heavy"])
        ]
        rows.append([replace(quantity, symbol=symbol).heading, *cells])
    print_table(
        ["Median (90%)", "Draws that have it", f"Those that reach {MAX_MASS_THRESHOLD:g} M☉"], rows
    )
    print(
        f"Of {summary['draws']:,} draws, {summary['share_heavy']:.1%} reach "
        f"{MAX_MASS_THRESHOLD:g} M☉ and "
        f"{summary['share_with_twins']:.1%} have twins."
    )
    for cause, count in summary["failures"].items():
        print(f"Left out {count:,}: {cause}.")

"""Curves that are independent of a study's training data, for evaluating its models."""

import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq

from nsray.eos.families import hybrid_eos
from nsray.eos.mean_field import mean_field_eos
from nsray.eos.priors import Prior, SoundSpeedPrior
from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.errors import ConfigError, InputError
from nsray.io.eos_files import read_eos
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.simulation.ensembles import EnsembleSettings, draw_shard
from nsray.stellar.branches import Branches
from nsray.stellar.curves import Curve
from nsray.stellar.solver import solve

BLIND_PRIORS = ("metamodel", "spectral", "polytrope")
MICROSCOPIC_TRANSITION = (
    1.91,
    0.77,
)  # M_c and ΔR of Benić et al. (2015), as Carvalho et al. give them


def validate_tables(report: ReportSettings) -> None:
    """Validate the tables of a report, so that a study fails before training, not after it.

    Parameters
    ----------
    report : ReportSettings
        The report settings.

    Raises
    ------
    InputError
        If a twin table is unreadable or has no twins, or LALSuite is required but missing.
    """
    for table in report.twin_tables:
        _load_twin_curve(table)
    if report.published_tables:
        find_published_tables()


def solve_hadronic_curve() -> Curve:
    """Solve the mass-radius curve of the FSU2H relativistic mean-field model."""
    return solve(mean_field_eos("FSU2H"))


def solve_surrogate_hybrid() -> Curve:
    """Solve a surrogate for the microscopic hybrid model of Benić et al. (2015).

    Returns
    -------
    Curve
        FSU2H with a first-order phase transition to c_s² = 1, whose energy density jump reproduces
        the M_c and ΔR of `MICROSCOPIC_TRANSITION`.
    """
    mass, gap = MICROSCOPIC_TRANSITION
    (transition_star,) = solve_hadronic_curve().stars_at(mass)
    density = transition_star.central_energy_density

    def compute_gap_residual(relative_jump: float) -> float:
        first, *others = solve(
            hybrid_eos(transition_star.eos, density, relative_jump * density)
        ).branches
        if others:
            return transition_star.radius - others[0].radius[0] - gap
        return -gap if first.max_mass > mass + 0.001 else gap

    return solve(
        hybrid_eos(
            transition_star.eos,
            density,
            brentq(compute_gap_residual, 0.3, 1.5, xtol=1e-5) * density,
        )
    )


def load_twin_curves(report: ReportSettings) -> dict[str, Branches]:
    """Solve the surrogate hybrid and the report's twin tables.

    Parameters
    ----------
    report : ReportSettings
        Settings that list the `twin_tables`.

    Returns
    -------
    dict[str, Branches]
        One curve per label. A table's label is its file stem.

    Raises
    ------
    ConfigError
        If a table has no second branch above 1 M☉.
    """
    curves = {
        "stand-in for the microscopic model": Branches.from_curves([solve_surrogate_hybrid()])
    }
    return curves | {Path(table).stem: _load_twin_curve(table) for table in report.twin_tables}


def draw_agnostic_curves() -> Branches:
    """Draw 5,000 one-branch curves that reach 2 M☉ from the continuous sound-speed prior."""
    return _draw_one_branch_curves(SoundSpeedPrior.continuous(), 5000)


def draw_blind_curves(ensembles: Mapping[str, Any], count: int) -> dict[str, Branches]:
    """Draw one-branch curves that reach 2 M☉ from priors that were not used in training.

    Parameters
    ----------
    ensembles : Mapping[str, Any]
        Settings of the training ensembles, whose priors are excluded from `BLIND_PRIORS`.
    count : int
        Number of curves per prior, capped at 5,000.

    Returns
    -------
    dict[str, Branches]
        Curves by prior name, drawn with a fixed seed.
    """
    priors = [settings["prior"] or {} for settings in ensembles.values()]
    used_kinds = {prior.get("hadronic", prior).get("kind") for prior in priors}
    return {
        name: _draw_one_branch_curves(NAMED_PRIORS[name](), count)
        for name in BLIND_PRIORS
        if name not in used_kinds
    }


def _draw_one_branch_curves(prior: Prior, count: int) -> Branches:
    count = min(count, 5000)
    settings = EnsembleSettings(prior=prior, count=count, shard_size=count, keep="one_branch")
    shard = draw_shard(settings, 0, np.random.default_rng(0))
    return Branches.from_columns(shard.tables["curves"])


def load_published_curves() -> dict[str, Branches]:
    """Solve the LALSuite tables, and return by name those that reach 2 M☉ without twins."""
    curves = {name: _solve_table(file) for name, file in find_published_tables().items()}
    return {
        name: curve
        for name, curve in curves.items()
        if curve.max_mass[0] >= 2 and not curve.has_twins()[0]
    }


def _solve_table(table: str | Path) -> Branches:
    return Branches.from_curves([solve(read_eos(table))])


def _load_twin_curve(table: str) -> Branches:
    if not (curve := _solve_table(table)).has_twins()[0]:
        raise ConfigError(
            f"report.twin_tables: {table} has no second branch above 1 M☉.",
            path=table,
            column="report.twin_tables",
        )
    return curve


def find_published_tables() -> dict[str, Path]:
    """Locate the equation-of-state tables in the LALSuite distribution.

    Returns
    -------
    dict[str, Path]
        File paths by table name.

    Raises
    ------
    InputError
        If LALSuite is not installed.
    """
    try:
        files = metadata.files("lalsuite") or []
    except metadata.PackageNotFoundError as error:
        raise InputError("The published tables need LALSuite: pip install lalsuite") from error
    names = (
        (re.fullmatch(r"LALSimNeutronStarEOS_(.+)\.dat\.gz", file.name), file) for file in files
    )
    return {match[1]: Path(file.locate()) for match, file in names if match}

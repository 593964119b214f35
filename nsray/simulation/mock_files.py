"""Simulation of one mock stars file."""

import csv
import io
import os

import numpy as np

from nsray.eos.equation_of_state import EquationOfState
from nsray.errors import InputError, OutputConflictError
from nsray.io.curve_sets import load_curve_set
from nsray.io.star_columns import MEASURED_COLUMNS
from nsray.io.stored import storage
from nsray.simulation.campaign import CampaignLike, MockRows, resolve_campaign
from nsray.stellar.branches import Branches
from nsray.stellar.curves import Curve

TruthLike = str | os.PathLike[str] | EquationOfState | Curve | Branches
_COLUMNS = [
    *(name for field in MEASURED_COLUMNS for name in (field, f"{field}_error")),
    "correlation",
]


def resolve_true_curve(truth: TruthLike) -> Branches:
    """Read or solve the true curve of a simulation.

    Parameters
    ----------
    truth : str, path-like, EquationOfState, Curve or Branches
        A shipped name, a file of one table or one curve, or the object itself.

    Returns
    -------
    Branches
        The stable branches of one curve.

    Raises
    ------
    InputError
        If `truth` cannot be read or solved, or is not exactly one curve.
    """
    curves = load_curve_set(truth)
    if len(curves) == 1 and (failure := curves.failure[0]):
        raise InputError(f"{curves.ensemble[0].name} cannot be the truth: {failure}.")
    if len(curves) != 1 or not curves.branch_count[0]:
        raise InputError(f"The truth must be one equation of state or curve, unlike {truth}.")
    return curves.table


def simulate(
    campaign: CampaignLike, truth: TruthLike, seed: int = 0, out: storage.Location | None = None
) -> MockRows:
    """Simulate a campaign's observations of one true curve.

    Parameters
    ----------
    campaign : Campaign, str or path-like
        A campaign, its YAML file or its shipped name.
    truth : str, path-like, EquationOfState, Curve or Branches
        A shipped name, a file of one table or one curve, or the object itself.
    seed : int, default 0
        Non-negative random seed.
    out : str or path-like, optional
        Where to write the rows as CSV. Only a mock stars file is replaced.

    Returns
    -------
    dict of str to dict
        Each row by name, with its values by column.

    Raises
    ------
    InputError
        If an argument is invalid, or `truth` has no stars of the campaign's masses.
    OutputConflictError
        If `out` exists and is not a mock stars file.
    """
    if seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed}.")
    rows = resolve_campaign(campaign).simulate_rows(
        resolve_true_curve(truth), np.random.default_rng(seed), redraw=True
    )
    assert rows
    if out is not None:
        _write_mock_file(rows, out)
    return rows


def _write_mock_file(rows: MockRows, location: storage.Location) -> None:
    if existing := storage.read_bytes(location):
        header, *lines = existing.splitlines()
        if not (header.startswith(b"name,") and all(x.startswith(b"mock ") for x in lines)):
            raise OutputConflictError(
                f"{location} is in the way: it is not a mock stars file. Move it, or use another "
                "name.",
                path=str(location),
            )
    used_columns = [name for name in _COLUMNS if any(name in row for row in rows.values())]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["name", *used_columns], lineterminator="\n")
    writer.writeheader()
    for name, row in rows.items():
        writer.writerow({"name": name} | {key: f"{value:.7g}" for key, value in row.items()})
    storage.write_bytes(location, text.getvalue().encode())

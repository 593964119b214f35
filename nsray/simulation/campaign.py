"""Observing campaigns: from true curves to noisy observations."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, RootModel, ValidationError, model_validator

from nsray.config import Settings, find_config, format_validation_error, read_settings
from nsray.errors import ConfigError, InputError
from nsray.io.star_files import locate_stars
from nsray.observations.measured.stars import VALID_RANGES, Stars
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.sources import AnySource, RadiusSource, Source
from nsray.stellar.branches import Branches
from nsray.stellar.curves import Curve

MAX_CAMPAIGN_SIZE = 100_000  # Observations per set
MAX_REDRAWS = 300

MockRows = dict[
    str, dict[str, float]
]  # Rows of a stars file by name, each with its values by column


class Campaign(Settings):
    """A planned set of observations.

    Parameters
    ----------
    include : tuple of str, default ()
        Stars files or shipped data sets of real observations to analyse with the mock ones.
    sources : tuple of Source or dict
        The mock sources, with at most 100,000 observations in total.

    Raises
    ------
    InputError
        If a field is invalid.
    """

    include: tuple[str, ...] = ()
    sources: tuple[AnySource, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_count(self) -> Self:
        if self.count > MAX_CAMPAIGN_SIZE:
            raise ValueError(
                f"there are {self.count:,} observations, and the limit is {MAX_CAMPAIGN_SIZE:,}"
            )
        return self

    @property
    def count(self) -> int:
        """The total number of mock observations."""
        return sum(source.count for source in self.sources)

    def rescale(self, count: int | None = None, error_scale: float = 1.0) -> Campaign:
        """Return a campaign with another size or other errors.

        Parameters
        ----------
        count : int, optional
            Total number of observations, divided among the sources in the current proportions.
            Unchanged by default.
        error_scale : float, default 1
            Factor on every error.

        Returns
        -------
        Campaign
            Without the sources whose count rounds to zero.
        """
        cumulative_fractions = (
            np.cumsum([0, *(source.count for source in self.sources)]) / self.count
        )
        counts = np.diff(
            np.round(cumulative_fractions * (count or self.count)).astype(int)
        ).tolist()
        sources = [
            type(source)(
                **dict(source) | {"count": n, "error_scale": source.error_scale * error_scale}
            )
            for source, n in zip(self.sources, counts, strict=True)
            if n
        ]
        return Campaign(include=self.include, sources=sources)

    def observe(
        self, truths: InjectedCurves, rng: Generator, dtype: type = np.float32
    ) -> dict[str, np.ndarray]:
        """Simulate one set of observations of each true curve.

        The tables are not `Stars`, because large noise can make a measured mass negative.

        Parameters
        ----------
        truths : InjectedCurves
            The true curve of each set.
        rng : numpy.random.Generator
            Source of randomness.
        dtype : type, default numpy.float32
            Floating-point type of the tables.

        Returns
        -------
        dict of str to ndarray, shape (set_count, observation_count, column_count)
            A table for each kind of source, with each set sorted by observed mass. A row contains
            NaN if its curve has no star of the sampled mass.
        """
        parts: dict[str, list[np.ndarray]] = {}
        for source in self.sources:
            parts.setdefault(source.kind, []).append(source.observe(truths, rng, dtype))
        return {kind: sort_by_mass(np.hstack(tables)) for kind, tables in parts.items()}

    def stars(self, curve: Curve, rng: Generator) -> Stars | None:
        """Simulate one set of masses and radii.

        Parameters
        ----------
        curve : Curve
            The true curve.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        Stars or None
            None if `curve` has no star of a sampled mass.

        Raises
        ------
        InputError
            If a source is not of the kind "radius".
        """
        if any(source.kind != "radius" for source in self.sources):
            raise InputError("Stars hold only masses and radii; use nsray.simulate for the rest.")
        (table,) = self.observe(
            InjectedCurves.from_cycle(Branches.from_curves([curve]), 1), rng, float
        )["radius"]
        return None if np.isnan(table).any() else Stars(*table.T)

    def simulate_rows(self, curve: Branches, rng: Generator, *, redraw: bool) -> MockRows | None:
        """Simulate the rows of one mock stars file.

        Parameters
        ----------
        curve : Branches
            One true curve.
        rng : numpy.random.Generator
            Source of randomness.
        redraw : bool
            Whether to resample a source if `curve` has no star of its mass.

        Returns
        -------
        dict of str to dict, or None
            Each row by name, with its values by column. None if `curve` has no star of a sampled
            mass and `redraw` is false.

        Raises
        ------
        InputError
            If a source has no valid row after `MAX_REDRAWS` attempts.
        """
        rows, kind_counts = MockRows(), Counter[str]()
        for source in self.sources:
            if (
                table := _draw_valid_rows(source, InjectedCurves.from_cycle(curve, 1), rng, redraw)
            ) is None:
                return None
            for row in table[table[:, 0].argsort()].tolist():
                kind_counts[source.kind] += 1
                values = dict(zip(source.columns, row, strict=True))
                rows[f"mock {source.kind} {kind_counts[source.kind]}"] = {
                    name: value for name, value in values.items() if not np.isnan(value)
                }
        return rows


CampaignLike = Campaign | str | os.PathLike[str]


def read_campaign(source: str | os.PathLike[str]) -> Campaign:
    """Read a campaign.

    Parameters
    ----------
    source : str or path-like
        A YAML file, or the name of a shipped campaign. Paths in the file are relative to it.

    Returns
    -------
    Campaign
        The validated campaign.

    Raises
    ------
    InputError
        If the file, or a file that it names, is missing or invalid.
    """
    path = find_config(os.fspath(source), "campaigns")
    values = read_settings(path, RootModel[dict[str, Any]]).root  # type: ignore[type-var]

    def resolve_path(name: Any) -> Any:
        if not isinstance(name, str):
            return name
        if (file := path.parent / os.path.expanduser(name)).exists():
            return str(file)
        if locate_stars(name) == Path(name):
            raise ConfigError(
                f"{source}: there is no file {file}, nor shipped data called {name}.", path=path
            )
        return name

    include = values.get("include") or []
    values["include"] = [*map(resolve_path, include if isinstance(include, list) else [include])]
    for entry in values["sources"] if isinstance(values.get("sources"), list) else ():
        if isinstance(entry, dict) and "errors_of" in entry:
            entry["errors_of"] = resolve_path(entry["errors_of"])
    try:
        return Campaign.model_validate(values)
    except ValidationError as error:
        raise ConfigError(f"{source}: {format_validation_error(error)}", path=path) from error


def resolve_campaign(campaign: CampaignLike) -> Campaign:
    """Return a campaign, reading it first if it is given by name or path.

    Parameters
    ----------
    campaign : Campaign, str or path-like
        A campaign, or an argument of `read_campaign`.

    Returns
    -------
    Campaign
        The campaign.
    """
    return campaign if isinstance(campaign, Campaign) else read_campaign(campaign)


def observe_radii(truths: InjectedCurves, rng: Generator, **source: Any) -> np.ndarray:
    """Simulate a campaign with a single `RadiusSource`.

    Parameters
    ----------
    truths : InjectedCurves
        The true curve of each set.
    rng : numpy.random.Generator
        Source of randomness.
    **source
        Fields of the `RadiusSource`.

    Returns
    -------
    ndarray, shape (set_count, star_count, 5)
        Mass, radius, their errors and their correlation, sorted by observed mass.
    """
    return Campaign(sources=[RadiusSource(**source)]).observe(truths, rng)["radius"]


def _draw_valid_rows(
    source: Source, truth: InjectedCurves, rng: Generator, redraw: bool
) -> np.ndarray | None:
    """Resample each row of `source` until it is valid in a stars file."""
    # Rejecting out-of-range rows, such as a mass ratio above 1, selects on the data alone, which
    # leaves every posterior unchanged.
    low, high = np.transpose([VALID_RANGES[name] for name in source.columns])
    table, pending = np.empty((source.count, len(low))), np.ones(source.count, bool)
    for _ in range(MAX_REDRAWS):
        table[pending] = source.observe(truth, rng, float)[0, pending]
        missing = np.isnan(table[:, 1])
        if missing.any() and not redraw:
            return None
        if not (pending := missing | ((table < low) | (table > high)).any(axis=1)).any():
            return table
    if missing.any():
        raise InputError(
            f"The truth has stars of {truth.min_mass.item():.2f} to {truth.max_mass.item():.2f} "
            f"M☉, so it cannot hold the masses of the {source.kind} sources."
        )
    raise InputError(f"The errors of the {source.kind} sources are too large for any stars file.")


def sort_by_mass(table: np.ndarray) -> np.ndarray:
    """Sort each set by its first column, the observed mass.

    Parameters
    ----------
    table : ndarray, shape (set_count, observation_count, column_count)
        Sets of observations.

    Returns
    -------
    ndarray
        A sorted copy of the same shape.
    """
    set_count, row_count, column_count = table.shape
    order = table[..., 0].argsort(axis=1) + row_count * np.arange(set_count)[:, None]
    return table.reshape(-1, column_count).take(order, axis=0)

"""Noise models: how the stars of a training set are observed."""

import logging
from abc import abstractmethod
from typing import Annotated, Any, Literal

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, Field

from nsray.config import Settings
from nsray.errors import InputError
from nsray.io.star_files import read_stars
from nsray.observations.measured import universal_relations
from nsray.simulation.campaign import (
    MAX_REDRAWS,
    Campaign,
    observe_radii,
    read_campaign,
    sort_by_mass,
)
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import MassModel
from nsray.simulation.sources import MergerSource, RadiusSource, Source, TidalSource

_TRAINABLE_TYPES = RadiusSource | TidalSource | MergerSource
TrainableSource = Annotated[_TRAINABLE_TYPES, Field(discriminator="kind")]


class Noise(Settings):
    """Base class of a study's `noise`."""

    @property
    def tidal_kinds(self) -> list[str]:
        """The kinds of the sources that have no radius."""
        return []

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The maximum errors of a mass (M☉) and a radius (km)."""

    @abstractmethod
    def observe(
        self, truths: InjectedCurves, star_count: int, masses: MassModel, rng: Generator
    ) -> np.ndarray:
        """Simulate one set of each true curve, with the five `MASS_RADIUS_FIELDS` as columns.

        Parameters
        ----------
        truths : InjectedCurves
            The true curve of each set.
        star_count : int
            Stars per set.
        masses : MassModel
            Mass population, unless the noise model defines one.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray, shape (set_count, star_count, column_count)
            Each set sorted by observed mass.
        """


class UniformNoise(Noise):
    """Errors that are uniform from zero to a bound, for each star (Carvalho et al.).

    Parameters
    ----------
    mass_error, radius_error : float
        The bounds in M☉ and km.
    """

    kind: Literal["uniform"] = "uniform"
    mass_error: float = Field(ge=0, le=1)
    radius_error: float = Field(ge=0, le=5)

    @property
    def bounds(self) -> tuple[float, float]:
        """The maximum errors of a mass (M☉) and a radius (km)."""
        return self.mass_error, self.radius_error

    def observe(
        self, truths: InjectedCurves, star_count: int, masses: MassModel, rng: Generator
    ) -> np.ndarray:
        """Simulate one set of each true curve; see `Noise.observe`."""
        errors = {
            "mass_error": {"high": self.mass_error},
            "radius_error": {"high": self.radius_error},
        }
        return observe_radii(truths, rng, count=star_count, masses=masses, **errors)


class CatalogueNoise(Noise):
    """Each star has the errors of a real source of its mass (Chatterjee et al., Table 1)."""

    kind: Literal["table1"] = "table1"

    @property
    def bounds(self) -> tuple[float, float]:
        """The maximum errors of a mass (M☉) and a radius (km) in Table 1."""
        sources = read_stars("table1")
        return float(sources.mass_error.max()), float(sources.radius_error.max())

    def observe(
        self, truths: InjectedCurves, star_count: int, masses: MassModel, rng: Generator
    ) -> np.ndarray:
        """Simulate one set of each true curve; see `Noise.observe`."""
        return observe_radii(truths, rng, count=star_count, masses=masses, instrument="table1")


class CampaignNoise(Noise):
    """The masses and errors of a campaign.

    Parameters
    ----------
    sources : tuple of RadiusSource, TidalSource or MergerSource
        The stars of a set are divided among the sources in proportion to their counts.
    """

    kind: Literal["campaign"] = "campaign"
    sources: tuple[TrainableSource, ...] = Field(min_length=1)

    @property
    def count(self) -> int:
        """The total number of observations of the campaign."""
        return sum(source.count for source in self.sources)

    @property
    def tidal_kinds(self) -> list[str]:
        """The kinds of the sources that have no radius."""
        return [source.kind for source in self.sources if source.kind != "radius"]

    @property
    def bounds(self) -> tuple[float, float]:
        """The maximum errors of a mass (M☉) and a radius (km); zero without radius sources."""
        source_bounds = [
            source.bounds for source in self.sources if isinstance(source, RadiusSource)
        ]
        mass, radius = np.max([np.zeros(2), *source_bounds], axis=0).round(9)
        return float(mass), float(radius)

    def observe(
        self, truths: InjectedCurves, star_count: int, masses: MassModel, rng: Generator
    ) -> np.ndarray:
        """Simulate one set of each true curve, ignoring `masses`.

        With mergers or Λ, the table has the tidal columns in addition to the five
        `MASS_RADIUS_FIELDS`.

        Parameters
        ----------
        truths : InjectedCurves
            The true curve of each set.
        star_count : int
            Stars per set.
        masses : MassModel
            Mass population, unless the noise model defines one.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray, shape (set_count, star_count, column_count)
            Each set sorted by observed mass.

        Raises
        ------
        InputError
            If a curve has no star of a source's mass after `MAX_REDRAWS` attempts.
        """
        sources = Campaign(sources=self.sources).rescale(star_count).sources
        source_masses = [_draw_supported_masses(source, truths, rng) for source in sources]
        # One call, because a curve may position its gap among the first masses requested.
        radii = truths.interpolate(
            "radius", np.hstack(source_masses), rng.random((len(truths), star_count))
        )
        source_radii = np.hsplit(
            radii, np.cumsum([source.count for source in sources[:-1]], dtype=int)
        )
        tables = [
            source.measure(mass, radius, rng, np.float32)
            if isinstance(source, RadiusSource)
            else _draw_tidal_rows(source, truths, rng)
            for source, mass, radius in zip(sources, source_masses, source_radii, strict=True)
        ]
        return sort_by_mass(
            np.hstack(
                [*map(universal_relations.pad_tidal_columns, tables)]
                if self.tidal_kinds
                else tables
            )
        )


def _draw_tidal_rows(source: Source, truths: InjectedCurves, rng: Generator) -> np.ndarray:
    """Simulate a tidal source, resampling each row until its curve has such stars."""
    table = source.observe(truths, rng, float)
    for _ in range(MAX_REDRAWS):
        if not (missing := np.isnan(table[..., 1])).any():
            build_rows = (
                universal_relations.convert_merger_rows
                if source.kind == "merger"
                else universal_relations.convert_tidal_rows
            )
            return build_rows(*np.moveaxis(table, -1, 0)).astype(np.float32)
        table[missing] = source.observe(truths, rng, float)[missing]
    raise _build_mass_range_error(truths, missing)


def _draw_supported_masses(source: Source, truths: InjectedCurves, rng: Generator) -> np.ndarray:
    """Sample masses, resampling each until it is within its curve's range."""
    mass = source.masses.draw(truths, source.count, rng)
    for _ in range(MAX_REDRAWS):
        if not (outside := (mass < truths.min_mass) | (mass > truths.max_mass)).any():
            return mass
        mass[outside] = source.masses.draw(truths, source.count, rng)[outside]
    raise _build_mass_range_error(truths, outside)


def _build_mass_range_error(truths: InjectedCurves, outside: np.ndarray) -> InputError:
    return InputError(
        f"A curve with a maximum mass of {truths.max_mass[outside.any(axis=1)].min():.2f} M☉ "
        f"supports too few of the campaign's masses in {MAX_REDRAWS} attempts. Widen the mass "
        "range, or raise the ensemble's least_max_mass."
    )


def _from_campaign(value: Any) -> Any:
    """Convert a campaign, given by name, file or fields, to a `CampaignNoise`."""
    if isinstance(value, str):
        value = read_campaign(value)
    elif isinstance(value, dict) and "sources" in value and "kind" not in value:
        value = Campaign.model_validate(value)
    if not isinstance(value, Campaign):
        return value
    trainable = [source for source in value.sources if isinstance(source, _TRAINABLE_TYPES)]
    ignored_kinds = sorted({source.kind for source in value.sources if source not in trainable})
    if not trainable:
        raise ValueError(
            "a model takes radii, Λ and mergers, but the campaign has only "
            f"{ignored_kinds[0]} sources"
        )
    # `nsray score` ignores the same rows, so one campaign serves a forecast and a model.
    if ignored := [*value.include, *(f"the campaign's {kind} sources" for kind in ignored_kinds)]:
        logging.getLogger(__name__).warning(
            "A model trains on mock radii, Λ and mergers, and not on %s.", ", ".join(ignored)
        )
    return CampaignNoise(sources=trainable)


AnyNoise = Annotated[
    UniformNoise | CatalogueNoise | CampaignNoise,
    Field(discriminator="kind"),
    BeforeValidator(_from_campaign),
]

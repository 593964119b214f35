"""Constraints that a config adds to the observations in the stars files."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from nsray.config import Settings
from nsray.io.chiral_bands import ChiralBand
from nsray.io.observation_builder import build_observation
from nsray.io.text.table_reader import prefix_errors
from nsray.observations.base import Observation
from nsray.observations.constraints import (
    NUCLEAR_PARAMETERS_BY_SYMBOL,
    Constraint,
    MaxMass,
    NuclearParameter,
    Pressure,
)
from nsray.observations.pqcd import PerturbativeQCD


class PressureConstraint(Constraint):
    """A `Constraint` on the pressure, in MeV/fm³.

    Parameters
    ----------
    density : float
        The baryon density at which it applies, in fm⁻³.
    """

    density: float


class Matching(Settings):
    """Settings of the perturbative QCD constraint.

    Parameters
    ----------
    matching_density : float, optional
        The baryon density at which the EOS is matched, in fm⁻³. By default, the central density of
        the densest star.
    """

    matching_density: float | None = None


def _normalize_off(value: Any) -> Any:
    return "off" if value is False or value is None else value  # YAML parses `off` as false.


def _expand_boolean(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


def _wrap_single_value(value: Any) -> Any:
    return [value] if isinstance(value, dict | Constraint) else value


OneOrMany = BeforeValidator(_wrap_single_value)


class Evidence(Settings):
    """Constraints in addition to the stars files. By default there are none.

    Parameters
    ----------
    max_mass : Constraint or sequence of Constraint
        On the maximum mass, in M☉.
    pressure : PressureConstraint or sequence of PressureConstraint
        On the pressure at a baryon density.
    symmetry_energy, symmetry_slope, incompressibility : Constraint or sequence of Constraint
        On the nuclear parameters J, L and K, in MeV.
    chiral : str, default "off"
        A chiral EFT band: "hebeler", "keller", "koehn" or a file. A band that is part of the prior
        applies regardless.
    pqcd : bool or Matching, optional
        The perturbative QCD constraint.
    stars : dict or sequence of dict
        Up to 500 rows, keyed by the column names of a stars file.
    """

    max_mass: Annotated[tuple[Constraint, ...], OneOrMany] = ()
    pressure: Annotated[tuple[PressureConstraint, ...], OneOrMany] = ()
    symmetry_energy: Annotated[tuple[Constraint, ...], OneOrMany] = ()
    symmetry_slope: Annotated[tuple[Constraint, ...], OneOrMany] = ()
    incompressibility: Annotated[tuple[Constraint, ...], OneOrMany] = ()
    chiral: Annotated[str, BeforeValidator(_normalize_off)] = "off"
    pqcd: Annotated[Matching | None, BeforeValidator(_expand_boolean)] = None
    stars: Annotated[tuple[dict[str, str | float], ...], OneOrMany, Field(max_length=500)] = ()

    def build_observations(self) -> list[Observation]:
        """Convert each constraint to an observation, reading the chiral band's file if any.

        Returns
        -------
        list of Observation
            One per constraint or row.

        Raises
        ------
        InputError
            If a row of `stars` or the band's file is invalid.
        """
        observations: list[Observation] = []
        for row_number, row in enumerate(self.stars, 1):
            values = {key: value for key, value in row.items() if key != "name"}
            with prefix_errors(f"evidence.stars, row {row_number}"):
                observations.append(
                    build_observation(str(row.get("name", f"Evidence {row_number}")), values)
                )
        observations += [MaxMass(**dict(constraint)) for constraint in self.max_mass]
        observations += [Pressure(**dict(constraint)) for constraint in self.pressure]
        for name in NUCLEAR_PARAMETERS_BY_SYMBOL.values():
            observations += [
                NuclearParameter(name, **dict(constraint)) for constraint in getattr(self, name)
            ]
        if self.chiral.lower() != "off":
            observations.append(ChiralBand(self.chiral))
        if self.pqcd:
            observations.append(PerturbativeQCD(self.pqcd.matching_density))
        return observations

"""The metamodel of nucleons, with an extension in the speed of sound."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import NUCLEAR_PARAMETERS, Ensemble
from nsray.eos.matter.segments import ENERGY
from nsray.eos.nuclear.core_knots import MAX_CRUST_KNOTS
from nsray.eos.nuclear.metamodel import build_metamodel_knots, compute_coefficients
from nsray.eos.priors.base import (
    Limits,
    Parameters,
    Prior,
    build_range_validator,
    compute_order_statistics,
)
from nsray.references import KOEHN_2025, Reference

_LAST_NODE = 4.0  # fm⁻³
_SYMMETRIC = ("incompressibility", "skewness", "kurtosis")
_SYMMETRY = tuple(f"symmetry_{name}" for name in ("energy", "slope", "curvature", *_SYMMETRIC[1:]))

Range = tuple[float, float]
HigherOrder = Annotated[Range, build_range_validator(-10_000, 10_000)]

# fmt: off
_MARGUERON_2018 = Reference(
    "Margueron2018", "Margueron, J. and Hoffmann Casali, R. and Gulminelli, F.", 2018,
    "Equation of state for dense nucleonic matter from metamodeling. I. Foundational aspects",
    "Phys. Rev. C", "97", "025805", "1708.06894", "10.1103/PhysRevC.97.025805",
)
# fmt: on


class MetamodelPrior(Prior):
    """Uniform nuclear parameters up to a break, then c_s² linear in n between random nodes.

    The model is that of Margueron, Hoffmann Casali and Gulminelli (2018). Each setting except
    `nodes` is a (low, high) range, with the defaults of jester.

    Parameters
    ----------
    incompressibility, skewness, kurtosis : tuple of float
        K_sat, Q_sat and Z_sat in MeV; by default (150, 300), (−500, 1100) and (−2500, 1500).
    symmetry_energy, symmetry_slope : tuple of float
        J and L in MeV; by default (28, 45) and (10, 200).
    symmetry_curvature, symmetry_skewness, symmetry_kurtosis : tuple of float
        K_sym, Q_sym and Z_sym in MeV; by default (−300, 100), (−800, 800) and (−2500, 1500).
    break_density : tuple of float, default (0.16, 0.32)
        Baryon density at which the extension starts, in fm⁻³.
    nodes : int, default 8
        Number of nodes at random densities, from 1 to 13. One more is fixed at 4 fm⁻³.
    cs2_range : tuple of float, default (0, 1)
        c_s² at each node.
    """

    references = (_MARGUERON_2018, KOEHN_2025)

    kind: Literal["metamodel"] = "metamodel"
    incompressibility: Annotated[Range, build_range_validator(50, 500)] = (150.0, 300.0)
    skewness: HigherOrder = (-500.0, 1100.0)
    kurtosis: HigherOrder = (-2500.0, 1500.0)
    symmetry_energy: Annotated[Range, build_range_validator(15, 60)] = (28.0, 45.0)
    symmetry_slope: Annotated[Range, build_range_validator(-50, 250)] = (10.0, 200.0)
    symmetry_curvature: HigherOrder = (-300.0, 100.0)
    symmetry_skewness: HigherOrder = (-800.0, 800.0)
    symmetry_kurtosis: HigherOrder = (-2500.0, 1500.0)
    break_density: Annotated[Range, build_range_validator(0.14, 0.64)] = (0.16, 0.32)
    nodes: Annotated[int, Field(ge=1, le=13)] = 8
    cs2_range: Annotated[Range, build_range_validator(0, 1)] = (0.0, 1.0)

    @property
    def _position_names(self) -> list[str]:
        """Names of the node positions, as fractions of the interval from break to last node."""
        return [f"place_{i + 1}" for i in range(self.nodes)]

    @property
    def _cs2_names(self) -> list[str]:
        return [f"cs2_{i + 1}" for i in range(self.nodes + 1)]

    @property
    def limits(self) -> Limits:
        """The ranges of the nuclear parameters, the break, the node positions and their c_s²."""
        nuclear_limits = {
            name: getattr(self, name) for name in (*_SYMMETRIC, *_SYMMETRY, "break_density")
        }
        return (
            nuclear_limits
            | dict.fromkeys(self._position_names, (0, 1))
            | dict.fromkeys(self._cs2_names, self.cs2_range)
        )

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map to uniform parameters with ordered node positions; see `Prior.from_unit_cube`."""
        parameters = super().from_unit_cube(cube)
        positions = compute_order_statistics([parameters[name] for name in self._position_names])
        return parameters | dict(zip(self._position_names, positions, strict=True))

    def matter(self, parameters: Parameters) -> Ensemble:
        """Build the metamodel in β equilibrium, and its extension; see `Prior.matter`."""
        symmetric, symmetry, positions, cs2 = (
            np.column_stack([parameters[name] for name in names])
            for names in (_SYMMETRIC, _SYMMETRY, self._position_names, self._cs2_names)
        )
        start = parameters["break_density"][:, None]
        inner = start + np.sort(positions) * (_LAST_NODE - start)
        densities = np.hstack([start, inner, np.full_like(start, _LAST_NODE)])
        knots, ratios = build_metamodel_knots(
            compute_coefficients(symmetric, symmetry), densities, cs2
        )
        nuclear = {name: parameters[name] for name in NUCLEAR_PARAMETERS}
        return Ensemble(knots, rest_mass_ratio=ratios, nuclear=nuclear)

    def log_weight(self, ensemble: Ensemble) -> FloatArray:
        """Exclude models that are unstable or acausal below the break; see `Prior.log_weight`."""
        return np.where(np.isnan(ensemble.knots[:, MAX_CRUST_KNOTS, ENERGY]), -np.inf, 0.0)

    def describe(self) -> str:
        """Return one sentence that states the prior and its settings."""
        low, high = self.break_density
        return (
            f"The metamodel of Margueron et al. (2018) in β equilibrium, with uniform nuclear "
            f"parameters, up to a break at {low:g} to {high:g} fm⁻³, then c_s² linear in n between "
            f"{self.nodes} nodes at random places and one at {_LAST_NODE:g} fm⁻³."
        )

"""The base class of gravitational-wave events."""

from copy import copy

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.observations.base import DensityGrid, Observation
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.measured.universal_relations import estimate_tidal_deformability
from nsray.stellar.branches import Branches

_RADII, _MASS_COUNT = np.arange(5.0, 22.0, 0.08), 80
_MIN_MASS_WIDTH = 0.01  # M☉; an exact mass would have no contour.


class MergerObservation(Observation):
    """A gravitational-wave event, whose likelihood is a sum over pairs of masses."""

    population = source_type = "merger"
    contour_style = "dashed"
    # One row for each pair: both masses, a weight, both coefficients of Λ̃, and a layer index
    _nodes: FloatArray

    @property
    def central_mass_range(self) -> tuple[float, float]:
        """The central masses in M☉, up to the upper quartile of the heavier star's nodes."""
        heavier_masses = self._nodes[:, :2].max(axis=1)
        return super().central_mass_range[0], float(np.quantile(heavier_masses, 0.75))

    def tabulate_density(self) -> DensityGrid:
        """Tabulate the summed density of the neutron stars, for plotting only.

        Both stars have the same radius, and each has the Λ of its compactness by the universal
        relation. The prior is flat in Λ̃. See `Observation.tabulate_density` for the result.
        """
        nodes = self._nodes
        star_masses = nodes[:, :2][:, nodes[0, :2] > 0]  # A black hole is stored with zero mass.
        steps = np.abs(np.diff(star_masses[: int(nodes[:, 5].max()) + 1], axis=0))
        width = max(0.7 * steps.max(), _MIN_MASS_WIDTH)
        masses = np.linspace(
            max(star_masses.min() - 3 * width, 0.05), star_masses.max() + 3 * width, _MASS_COUNT
        )

        mass, radius = np.meshgrid(np.linspace(masses[0], masses[-1], 12), _RADII)
        columns = {
            "mass": mass,
            "radius": radius,
            "tidal_deformability": estimate_tidal_deformability(mass, radius),
        }
        segments = CurveSegments.from_curves(
            Branches(np.arange(len(_RADII)), columns, np.arange(len(_RADII))), 0.0
        )
        density, single_node = np.zeros((_MASS_COUNT, len(_RADII))), copy(self)
        for node, pair in zip(nodes, star_masses, strict=True):
            single_node._nodes = node[None]
            lambda_tilde = node[3:5][-len(pair) :] @ estimate_tidal_deformability(
                pair[:, None], _RADII
            )
            radius_density = np.exp(single_node.compare(segments)[0]) * np.gradient(lambda_tilde)
            mass_density = np.exp(-0.5 * ((masses[:, None] - pair) / width) ** 2).sum(axis=1)
            density += np.outer(mass_density, radius_density)
        return masses, _RADII, density

"""A prior over relativistic mean-field (RMF) models of nucleons."""

from typing import Literal

import numpy as np
from numpy.random import Generator

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import NUCLEAR_PARAMETERS, Ensemble
from nsray.eos.mean_field import CORE_DENSITIES, compute_saturation_properties
from nsray.eos.nuclear.field_equations import build_mean_field_knots
from nsray.eos.priors.base import Limits, Parameters, Prior
from nsray.eos.priors.mean_field_sampling import COUPLING_LIMITS, as_models, draw_couplings
from nsray.eos.priors.mean_field_transform import compute_log_weights, transform_unit_cube
from nsray.references import Reference

_DENSITIES = np.geomspace(CORE_DENSITIES[0], CORE_DENSITIES[-1], 56)

# fmt: off
_CARVALHO_2024 = Reference(
    "Carvalho2024", r"Carvalho and Ferreira and Provid{\^e}ncia and Bejger", 2024,
    "Detecting the third family of compact stars with normalizing flows", eprint="2403.09398",
)
# fmt: on


class MeanFieldPrior(Prior):
    """RMF models that fit nuclear matter at saturation and chiral EFT neutron matter.

    With a cut at 2 M☉, this rebuilds the ensemble of Carvalho et al. (arXiv:2403.09398).
    """

    references = (_CARVALHO_2024,)

    kind: Literal["mean_field"] = "mean_field"

    @property
    def limits(self) -> Limits:
        """The ranges of the seven couplings."""
        return COUPLING_LIMITS

    def draw(self, count: int, rng: Generator) -> Parameters:
        """Draw couplings by exact rejection sampling; see `Prior.draw`."""
        return dict(zip(COUPLING_LIMITS, draw_couplings(count, rng).T, strict=True))

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map to the fitted proposal distribution of the couplings; see `Prior.from_unit_cube`."""
        return dict(zip(COUPLING_LIMITS, transform_unit_cube(cube).T, strict=True))

    def log_weight(self, ensemble: Ensemble) -> FloatArray:
        """Compute the importance weights of that proposal; see `Prior.log_weight`."""
        return compute_log_weights(
            np.column_stack([ensemble.parameters[name] for name in COUPLING_LIMITS])
        )

    def matter(self, parameters: Parameters) -> Ensemble:
        """Solve the field equations in β equilibrium; see `Prior.matter`."""
        models = as_models(np.column_stack([parameters[name] for name in COUPLING_LIMITS]))
        knots, ratios = build_mean_field_knots(models, _DENSITIES)
        nuclear = dict(
            zip(NUCLEAR_PARAMETERS, compute_saturation_properties(models).T[[2, 4, 5]], strict=True)
        )
        return Ensemble(knots, rest_mass_ratio=ratios, nuclear=nuclear)

    def describe(self) -> str:
        """Return one sentence that states the prior."""
        return (
            "Relativistic mean-field models of nucleons, electrons and muons that fit nuclear "
            "saturation and chiral EFT neutron matter."
        )

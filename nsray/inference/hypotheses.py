"""The inference settings, the three hypotheses, and the model that evaluates their draws.

A *smooth* EOS has no first-order phase transition. A *kinked* EOS has one that a stable star
reaches, with a connected hybrid branch. With *twins*, a disconnected branch follows one that ends
above `min_transition_mass`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtr

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.config import Settings
from nsray.eos.priors import AgnosticPrior, HybridPrior, Prior, Transition
from nsray.inference.evidence import Evidence
from nsray.inference.sampling.sampler import Evaluation
from nsray.io.fixed_priors import PriorOrPath
from nsray.observations.base import Observation
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.mass_populations import MassPopulations
from nsray.observations.likelihood.population_correction import PopulationCorrection
from nsray.observations.pqcd import PerturbativeQCD
from nsray.stellar.branches import CurveSet
from nsray.stellar.solver import solve

SOLVER_TOLERANCE = 1e-3  # The solver's typical radius error is then below 1 m.
MAX_PARAMETERS = 44  # 40 for the EOS prior, and 4 for its transition
# Prior probabilities. The prior odds of twins against one branch are 1.
HYPOTHESES = {"smooth": 0.25, "kinked": 0.25, "twins": 0.5}
ONE_BRANCH, TRANSITION = ("smooth", "kinked"), ("kinked", "twins")
# A transition can lie below, among or above the observed masses, and each case is a mode of the
# posterior. These transition masses, in M☉, divide a hypothesis into the sampler's regions.
_REGION_EDGES = (1.0, 1.3, 1.65, 2.0)
_REGION_COUNT = len(_REGION_EDGES) + 1
_CHUNK_SIZE = 500  # Curves per solver call: amortizes Python overhead and fits in the CPU cache.


class Inference(Settings):
    """Settings of `infer`: the statistical model and the sampling effort.

    Parameters
    ----------
    prior : Prior, str or path-like, default AgnosticPrior()
        The EOS prior without a phase transition: an instance, a name, a YAML file or a fixed set.
    transition : Transition, optional
        The prior on the first-order phase transition.
    hypothesis : {"all", "smooth", "kinked", "twins", "one_branch"}, default "all"
        The hypotheses to evaluate.
    min_transition_mass : float, default 1.0
        A disconnected branch makes twins only if the preceding one ends above this mass, in M☉.
    masses : Populations, optional
        The mass prior of each source class.
    min_mass : float, optional
        The lower limit of the mass prior, in M☉. By default it includes every observed star.
    evidence : Evidence, optional
        Additional constraints.
    pqcd : bool, default False
        Shorthand for ``evidence: {pqcd: true}``.
    effective_samples : int, default 2000
        The target effective sample size of the model-averaged posterior.
    max_evaluations : int, default 600000
        The budget of likelihood evaluations per hypothesis.
    """

    prior: PriorOrPath = Field(default_factory=AgnosticPrior)
    transition: Transition = Field(default_factory=Transition)
    hypothesis: Literal["all", "smooth", "kinked", "twins", "one_branch"] = "all"
    min_transition_mass: Annotated[float, Field(ge=0, le=3)] = 1.0
    masses: MassPopulations = Field(default_factory=MassPopulations)
    min_mass: Annotated[float, Field(ge=0.2, le=2)] | None = None
    evidence: Evidence = Field(default_factory=Evidence)
    pqcd: bool = False
    effective_samples: Annotated[int, Field(ge=100, le=100_000)] = 2000
    max_evaluations: Annotated[int, Field(ge=10_000, le=20_000_000)] = 600_000

    @model_validator(mode="after")
    def _validate_prior(self) -> Self:
        if isinstance(self.prior, HybridPrior):
            raise ValueError("give the hadronic prior as prior, and its ranges as transition")
        if self.prior.is_finite_set:
            if self.masses.limits or self.transition != Transition():
                raise ValueError(
                    "a fixed set is only reweighted: it takes no transition or ranges in masses"
                )
        elif (
            len(self.transition.build_prior(self.prior).limits) + len(self.masses.limits)
            > MAX_PARAMETERS
        ):
            raise ValueError(
                f"the sampler takes {MAX_PARAMETERS} parameters at most, including the transition's"
            )
        return self

    @property
    def hypotheses(self) -> dict[str, float]:
        """Normalized prior probabilities of the selected hypotheses, by name."""
        names = {"all": tuple(HYPOTHESES), "one_branch": ONE_BRANCH}.get(self.hypothesis)
        probabilities = {name: HYPOTHESES[name] for name in names or (self.hypothesis,)}
        return {
            name: probability / sum(probabilities.values())
            for name, probability in probabilities.items()
        }

    def build_observations(self) -> list[Observation]:
        """Build the observations that `evidence` and `pqcd` add to the user's."""
        observations = self.evidence.build_observations()
        if self.pqcd and not self.evidence.pqcd:
            observations.append(PerturbativeQCD())
        return observations

    def describe(self) -> list[str]:
        """Describe the statistical model as a list of sentences."""
        prior_text, fixed = self.prior.describe(), self.prior.is_finite_set
        sentences = [f"The prior on matter is as follows: {prior_text[:1].lower()}{prior_text[1:]}"]
        if self.hypothesis != "smooth" and not fixed:
            sentences.append(
                f"{self.transition.build_prior(self.prior).describe_transition()} It makes twins "
                "if a "
                f"separate branch follows one that ends above {self.min_transition_mass:g} M☉, "
                "and otherwise a kink."
            )
        probabilities = ", ".join(
            f"{probability:.0%} for {name}" for name, probability in self.hypotheses.items()
        )
        sentences.append(f"The prior probabilities are {'equal' if fixed else probabilities}.")
        mass_limit = f" None is lighter than {self.min_mass:g} M☉." if self.min_mass else ""
        sentences.append(self.masses.describe() + mass_limit)
        if kinds := [observation.kind for observation in self.build_observations()]:
            sentences.append(f"The likelihood also includes {'; '.join(kinds)}.")
        return sentences


@dataclass(frozen=True, eq=False)
class InferenceModel:
    """An EOS prior, with or without a phase transition, and the likelihood of the data.

    A *point* is a row of standard normal coordinates: one for each parameter of the EOS prior,
    followed by those of any fitted mass population.

    Parameters
    ----------
    settings : Inference
        The priors on the EOS and on masses.
    hybrid : bool
        Whether to add `settings.transition` to the EOS prior.
    observations : sequence of Observation, optional
        The factors of the likelihood.
    """

    settings: Inference
    hybrid: bool
    observations: Sequence[Observation] = ()

    @cached_property
    def prior(self) -> Prior:
        """The EOS prior, including the transition if `hybrid`."""
        hadronic = self.settings.prior
        return self.settings.transition.build_prior(hadronic) if self.hybrid else hadronic

    @cached_property
    def parameter_names(self) -> list[str]:
        """Parameter names, in the order of a point's coordinates."""
        return [*self.prior.limits, *self.settings.masses.limits]

    @cached_property
    def min_mass(self) -> float:
        """Lower limit of the mass prior, in M☉."""
        lower_limits = [
            observation.mass_range[0]
            for observation in self.observations
            if observation.mass_range[1] < math.inf
        ]
        return self.settings.min_mass or float(np.clip(min(lower_limits, default=1.0), 0.2, 1.0))

    @cached_property
    def population_correction(self) -> PopulationCorrection:
        """The likelihood factor that all measured masses share, which `compare` omits."""
        stars = [star for observation in self.observations for star in observation.measured_masses]
        flat = [source for source, population in self.settings.masses if population == "flat"]
        return PopulationCorrection.from_measured_masses(
            [star[1:] for star in stars if star[0] == source] for source in flat
        )

    def compute_parameters(self, points: FloatArray) -> dict[str, FloatArray]:
        """Transform points to physical parameters.

        Parameters
        ----------
        points : ndarray, shape (point_count, parameter_count)
            Standard normal coordinates.

        Returns
        -------
        dict of str to ndarray
            The values of each parameter, shape (point_count,).
        """
        eos_cube, masses = np.hsplit(ndtr(points), [len(self.prior.limits)])
        return self.prior.from_unit_cube(eos_cube) | self.settings.masses.from_unit_cube(masses)

    def solve_curves(self, points: FloatArray) -> CurveSet:
        """Build the EOS of each point and solve the TOV equations.

        Parameters
        ----------
        points : ndarray, shape (point_count, parameter_count)
            Standard normal coordinates.

        Returns
        -------
        CurveSet
            One curve per point.
        """
        return solve(self.prior.build(self.compute_parameters(points)), SOLVER_TOLERANCE)

    def compute_log_weights(self, curves: CurveSet) -> FloatArray:
        """Compute the importance weights that are part of the prior.

        Parameters
        ----------
        curves : CurveSet
            Draws from the prior.

        Returns
        -------
        ndarray, shape (curve_count,)
            Log weights; zero for an unweighted prior.
        """
        logs = self.prior.log_weight(curves.ensemble) if curves.has_eos else None
        return np.zeros(len(curves)) if logs is None else logs

    def assign_regions(self, curves: CurveSet) -> IntArray:
        """Assign each curve to a sampler region, by its hypothesis and transition mass.

        Parameters
        ----------
        curves : CurveSet
            Draws from the prior.

        Returns
        -------
        ndarray of int, shape (curve_count,)
            Region labels; −1 for a curve that satisfies no hypothesis.
        """
        twins = curves.has_twins(self.settings.min_transition_mass)
        if not self.hybrid:
            return np.where(np.isfinite(curves.max_mass) & ~twins, 0, -1)
        mass = curves.transitions.mass
        labels = _REGION_COUNT * (1 + twins) + np.maximum(
            np.searchsorted(_REGION_EDGES, mass), twins
        )
        return np.where(np.isfinite(curves.max_mass + mass), labels, -1)

    def evaluate(
        self,
        points: FloatArray,
        region: int | None = None,
        on_chunk: Callable[[], None] = lambda: None,
    ) -> Evaluation:
        """Evaluate the likelihood and the prior weight of points.

        Parameters
        ----------
        points : ndarray, shape (point_count, parameter_count)
            Standard normal coordinates.
        region : int, optional
            Compute likelihoods only in this region. By default, in all regions.
        on_chunk : callable, optional
            Called before each chunk of points; it may raise to cancel.

        Returns
        -------
        Evaluation
            Points outside the selected regions have log-likelihood −∞.
        """
        parts = []
        for chunk in np.array_split(points, math.ceil(len(points) / _CHUNK_SIZE)):
            on_chunk()
            parts.append(self._evaluate(chunk, region))
        return Evaluation.concatenate(parts)

    def _evaluate(self, points: FloatArray, region: int | None) -> Evaluation:
        curves = self.solve_curves(points)
        log_weights, regions = self.compute_log_weights(curves), self.assign_regions(curves)
        regions[log_weights == -np.inf] = -1
        selected = regions >= 0 if region is None else regions == region
        log_likelihoods, misfits = np.full(len(points), -np.inf), np.full(len(points), np.inf)
        log_terms, misfit_terms = self.compare(curves[selected], points[selected])
        total = log_terms.sum(axis=0) + self.population_correction.interpolate(
            curves.max_mass[selected]
        )
        # Rounding makes the sampler independent of the summation order of the observations.
        log_likelihoods[selected] = np.fmax(total, -np.inf).round(5)
        misfits[selected] = misfit_terms.sum(axis=0)
        return Evaluation(log_likelihoods, log_weights, regions, misfits)

    def compare(self, curves: CurveSet, points: FloatArray) -> FloatArray:
        """Compare every curve with every observation.

        Parameters
        ----------
        curves : CurveSet
            The curves of `points`.
        points : ndarray, shape (curve_count, parameter_count)
            They supply the parameters of any fitted mass population.

        Returns
        -------
        ndarray, shape (2, observation_count, curve_count)
            The log-likelihoods and the misfits (χ²).
        """
        masses = self.settings.masses
        segments = CurveSegments.from_curves(curves, self.min_mass, masses.step)
        weighted_segments = masses.weight_segments(
            segments, ndtr(points[:, len(self.prior.limits) :])
        )
        rows = [
            observation.compare(weighted_segments.get(observation.population, segments))
            for observation in self.observations
        ]
        return np.reshape(rows, (len(rows), 2, len(curves))).swapaxes(0, 1)


def get_hypothesis_names(regions: IntArray) -> np.ndarray:
    """Look up the hypothesis of each region.

    Parameters
    ----------
    regions : ndarray of int
        Labels from `InferenceModel.assign_regions`.

    Returns
    -------
    ndarray of str
        Hypothesis names; "" for the label −1.
    """
    return np.array([*HYPOTHESES, ""])[regions // _REGION_COUNT]

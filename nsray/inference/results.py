"""The result of `infer`: weighted draws, Bayes factors and their summary."""

import io
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nsray.eos.priors.registry import get_prior_name
from nsray.inference.bands import compute_band
from nsray.inference.caveats import describe_prior_edges, describe_transition_mass_sensitivity
from nsray.inference.draws import Draws
from nsray.inference.goodness_of_fit import MIN_FIT_P_VALUE
from nsray.inference.hypotheses import ONE_BRANCH, TRANSITION, Inference
from nsray.inference.hypothesis_result import HypothesisResult
from nsray.inference.sampling.bayes_factors import LogEstimate
from nsray.io.stored import storage
from nsray.observations.base import Observation
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL, Band, Interval, to_json_value
from nsray.quantities import TRANSITION_QUANTITIES, get_quantity
from nsray.stellar.observables import compute_curve_values

_SAMPLE_COLUMNS = ("max_mass", "radius_1_4", "radius_2_0", "transition_mass")


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The result of `infer`. Its quantities are averaged over the hypotheses by their evidence.

    Attributes
    ----------
    outcomes : dict of str to HypothesisResult
        The results of those of "smooth", "kinked" and "twins" that were evaluated.
    observations : list of Observation
        The data, followed by the observations that `settings` adds.
    settings : Inference
        The settings of the run.
    seed : int
        Its random seed.
    """

    outcomes: dict[str, HypothesisResult]
    observations: list[Observation]
    settings: Inference
    seed: int

    @cached_property
    def hypotheses(self) -> dict[str, HypothesisResult]:
        """The `outcomes`, plus "one_branch", which combines smooth and kinked."""
        one_branch = {name: self.outcomes[name] for name in ONE_BRANCH if name in self.outcomes}
        return self.outcomes | (
            {"one_branch": HypothesisResult.combine(one_branch)} if one_branch else {}
        )

    @cached_property
    def _combined(self) -> HypothesisResult:
        return HypothesisResult.combine(self.outcomes)

    @property
    def odds_of_twins(self) -> LogEstimate | None:
        """Log Bayes factor of twins over one branch; None unless both were evaluated."""
        if not self.hypotheses.keys() >= {"twins", "one_branch"}:
            return None
        return self.outcomes["twins"].evidence.subtract(self.hypotheses["one_branch"].evidence)

    @property
    def odds_of_transition(self) -> LogEstimate | None:
        """Log Bayes factor of a phase transition over a smooth EOS.

        Kinked and twins have equal weight. None unless all three hypotheses were evaluated.
        """
        if not self.outcomes.keys() >= {"smooth", *TRANSITION}:
            return None
        transition = LogEstimate.average(
            [self.outcomes[name].evidence for name in TRANSITION], [1, 1]
        )
        return transition.subtract(self.outcomes["smooth"].evidence)

    @property
    def log_bayes_factor_twins(self) -> float:
        """ln B of twins over one branch, or its bound (see `odds_of_twins`); NaN if unevaluated."""
        return self.odds_of_twins.reported_value if self.odds_of_twins else math.nan

    @property
    def log_bayes_factor_transition(self) -> float:
        """ln B of a phase transition over a smooth EOS, or its bound; NaN if unevaluated."""
        return self.odds_of_transition.reported_value if self.odds_of_transition else math.nan

    @property
    def log_bayes_factor_error(self) -> float:
        """Monte Carlo error of `log_bayes_factor_twins`; NaN for a bound.

        It excludes the sensitivity to the priors, which is larger.
        """
        bayes_factor = self.odds_of_twins
        return bayes_factor.error if bayes_factor and not bayes_factor.bound else math.nan

    @property
    def log_evidence(self) -> float:
        """Natural logarithm of the marginal likelihood, averaged over the hypotheses."""
        return self._combined.log_evidence

    def probability(self, hypothesis: str) -> float:
        """Compute the posterior probability of a hypothesis.

        Parameters
        ----------
        hypothesis : {"smooth", "kinked", "twins", "one_branch"}
            The hypothesis.

        Returns
        -------
        float
            0 if it was not evaluated.
        """
        names = ONE_BRANCH if hypothesis == "one_branch" else (hypothesis,)
        parts = (part for part in self.draws.parts if part.hypothesis in names)
        return min(float(sum(part.weights.sum() for part in parts)), 1.0)

    @property
    def draws(self) -> Draws:
        """Weighted draws from the model-averaged posterior."""
        assert self._combined.draws
        return self._combined.draws

    @property
    def prior(self) -> Draws:
        """Weighted draws from the model-averaged prior."""
        return self._combined.prior

    @property
    def effective_samples(self) -> float:
        """Effective sample size of `draws`."""
        return self.draws.effective_count

    @property
    def radius_1_4(self) -> Interval:
        """Median and 90% credible interval of the radius at 1.4 M☉, in km."""
        return self.draws.radius_at(1.4)

    @property
    def max_mass(self) -> Interval:
        """Median and 90% credible interval of the maximum mass, in M☉."""
        return self.draws.compute_interval(lambda curves: curves.max_mass)

    def band(
        self, quantity: str, level: float = DEFAULT_CREDIBLE_LEVEL, prior: bool = False
    ) -> Band:
        """Compute the credible band of a quantity.

        Parameters
        ----------
        quantity : str
            A stellar property such as "radius", against mass (M☉); "pressure_at_density", against
            baryon density (fm⁻³); or "pressure", "sound_speed_squared" or "trace_anomaly", against
            energy density (MeV/fm³).
        level : float, default 0.9
            The credible level.
        prior : bool, default False
            Use the prior instead of the posterior.

        Returns
        -------
        Band
            The median and central interval at each grid point.

        Raises
        ------
        InputError
            If the draws lack `quantity` or have too few effective samples.
        """
        return compute_band(self.prior if prior else self.draws, quantity, level)

    @cached_property
    def verdict(self) -> str:
        """The Bayes factor of twins as a sentence, followed by its caveats."""
        if not (bayes_factor := self.odds_of_twins):
            names = " or ".join(self.outcomes)
            return f"Only {names} equations of state were weighed, so there are no odds of twins."
        min_transition_mass = self.settings.min_transition_mass
        caveat = (
            []
            if self.settings.prior.is_finite_set
            else describe_transition_mass_sensitivity(
                self.outcomes, bayes_factor, min_transition_mass
            )
        )
        return " ".join(
            [bayes_factor.format_verdict("twin stars", "one branch"), *caveat, *self.caveats]
        )

    @cached_property
    def caveats(self) -> list[str]:
        """Sentences on the parameters whose posterior concentrates at an edge of their prior."""
        return [] if self.settings.prior.is_finite_set else describe_prior_edges(self.draws)

    def summary(self, level: float = DEFAULT_CREDIBLE_LEVEL) -> dict[str, Any]:
        """Summarize the result, as ``nsray infer --json`` prints it.

        Parameters
        ----------
        level : float, default 0.9
            The credible level.

        Returns
        -------
        dict
            JSON-serializable. None marks a value that the draws cannot estimate.
        """
        transition = self.odds_of_transition
        return self.draws.summary(level) | {
            "level": level,
            "prior": get_prior_name(self.settings.prior),
            "effective_samples": round(self.effective_samples),
            "log_evidence": self.log_evidence,
            "log_bayes_factor_twins": to_json_value(self.log_bayes_factor_twins),
            "log_bayes_factor_error": to_json_value(self.log_bayes_factor_error),
            "log_bayes_factor_bound": self.odds_of_twins and self.odds_of_twins.bound,
            "log_bayes_factor_transition": to_json_value(self.log_bayes_factor_transition),
            "log_bayes_factor_transition_error": (
                transition.error if transition and not transition.bound else None
            ),
            "log_bayes_factor_transition_bound": transition and transition.bound,
            "verdict": self.verdict,
            "transition_verdict": transition
            and transition.format_verdict("a first-order transition", "smooth matter"),
            "caveats": self.caveats,
            "hypotheses": {
                name: self._summarize_hypothesis(name, level) for name in self.hypotheses
            },
            "observations": [
                {"name": observation.name, "kind": observation.kind, "reading": observation.reading}
                for observation in self.observations
            ],
            "assumptions": self.settings.describe(),
            "settings": self.settings.model_dump(mode="json"),
            "seed": self.seed,
        }

    def _summarize_hypothesis(self, name: str, level: float) -> dict[str, Any]:
        outcome = self.hypotheses[name]
        is_estimated = not outcome.evidence.bound
        entry = {
            "probability": self.probability(name) if is_estimated else None,
            "log_evidence": outcome.log_evidence if is_estimated else None,
            "log_evidence_error": to_json_value(outcome.log_evidence_error),
            "log_evidence_bound": None if is_estimated else outcome.evidence.high,
            "effective_samples": round(outcome.effective_samples),
            "evaluations": outcome.evaluation_count,
            "fits": outcome.fit_p_value >= MIN_FIT_P_VALUE,
            "fit_p_value": outcome.fit_p_value,
        }
        if not (outcome.draws and is_estimated and entry["fits"]):
            return entry
        entry |= outcome.draws.summary(level)
        if name in TRANSITION:
            entry |= outcome.draws.summarize_quantities(TRANSITION_QUANTITIES, level)
        return entry

    def write_samples(self, location: storage.Location) -> None:
        """Write a Parquet file with each draw's weight, parameters and main stellar properties.

        Parameters
        ----------
        location : str or path-like
            The output file.
        """
        import pyarrow as pa
        import pyarrow.parquet as pq

        tables = []
        for name, model, points, curves, weights in self.draws.parts:
            columns = {
                "hypothesis": np.full(len(curves), name),
                "weight": weights,
                "weight_in_hypothesis": weights / weights.sum(),
                **{key: compute_curve_values(get_quantity(key), curves) for key in _SAMPLE_COLUMNS},
                **model.compute_parameters(points),
            }
            if (prior := self.settings.prior).is_finite_set:
                columns["member"] = np.array(prior.members.names)[columns["member"].astype(int)]
            tables.append(
                pa.table(
                    {key: pa.array(values, from_pandas=True) for key, values in columns.items()}
                )
            )
        content = io.BytesIO()
        pq.write_table(pa.concat_tables(tables, promote_options="default"), content)
        storage.write_bytes(location, content.getvalue())

    def __repr__(self) -> str:
        return (
            f"Posterior(R(1.4) = {self.radius_1_4.median:.2f} km, M_max = "
            f"{self.max_mass.median:.2f} M☉, ln B = {self.log_bayes_factor_twins:.2f} for twins)"
        )

"""The trial of forecasts and calibrations: draw a truth, simulate data, and recover the truth."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from nsray.errors import InputError
from nsray.forecasting.trials import Row
from nsray.forecasting.truths import MAX_ATTEMPTS, TrueCurve, TruthDistribution
from nsray.inference.draws import Draws
from nsray.inference.hypotheses import Inference
from nsray.inference.posterior_sampling import NotConverged, infer
from nsray.inference.results import Posterior
from nsray.models.posterior.approximation import Approximation
from nsray.models.posterior.model import NeuralPosterior
from nsray.observations.base import Observation
from nsray.observations.measured.consistency import NoFit
from nsray.observations.measured.stars import Stars
from nsray.simulation.campaign import Campaign

RECOVERED_QUANTITIES = ("radius_1_4", "max_mass")
STRONG_LOG_BAYES_FACTOR = 3.0  # The ln B above which twins count as detected


class SimulatedData(NamedTuple):
    """The input of one inference, with the true values.

    Attributes
    ----------
    observations : sequence of Stars or Observation
        Simulated and real.
    max_mass : float
        The true maximum mass, in M☉.
    radii_1_4 : sequence of float
        The true radii at 1.4 M☉, in km. Of twins, one is chosen at random.
    row_fields : dict
        What the trial's row records about the truth.
    """

    observations: Sequence[Stars | Observation]
    max_mass: float
    radii_1_4: Sequence[float]
    row_fields: Row


@dataclass(frozen=True, eq=False)
class RecoveryTrial(ABC):
    """A `Trial` that injects a truth and infers it. Subclasses implement `simulate_data`.

    Attributes
    ----------
    truths : TruthDistribution
    campaign : Campaign
        The sources that are simulated.
    included : sequence of Observation
        Added to the simulated sources.
    settings : Inference
    seed : int
        With a trial's index, it determines the random stream.
    model : NeuralPosterior, optional
        Replaces the sampler.
    """

    max_attempts: ClassVar[int] = MAX_ATTEMPTS
    no_truth_message: ClassVar[str]  # For the error after `max_attempts` rejected truths

    truths: TruthDistribution
    campaign: Campaign
    included: Sequence[Observation]
    settings: Inference
    seed: int
    model: NeuralPosterior | None = None

    @abstractmethod
    def simulate_data(self, truth: TrueCurve, rng: Generator) -> SimulatedData | None:
        """Simulate the campaign for one truth.

        Parameters
        ----------
        truth : TrueCurve
        rng : numpy.random.Generator

        Returns
        -------
        SimulatedData or None
            None if `truth` has no star of a drawn mass. As in the likelihood, that rejects it.
        """

    def draw_data(self, index: int, rng: Generator) -> SimulatedData:
        """Draw truths until the campaign can be simulated for one.

        Parameters
        ----------
        index : int
            The index of the trial.
        rng : numpy.random.Generator

        Returns
        -------
        SimulatedData

        Raises
        ------
        InputError
            If `max_attempts` truths are rejected.
        """
        for attempt in range(self.max_attempts):
            truth = self.truths.draw_curve(rng, index, attempt)
            if truth and (data := self.simulate_data(truth, rng)):
                return data
        raise InputError(self.no_truth_message)

    def __call__(self, index: int) -> Row:
        """Run the trial at `index`.

        Returns
        -------
        dict
            The `index`, the `row_fields`, the log Bayes factors and, for each quantity, its
            `truth`, that truth's `rank` and the 90% credible interval. The sampler adds `width`,
            relative to the prior's. If inference fails, `refusal` holds the message instead.
        """
        rng = np.random.default_rng([self.seed, index])
        data = self.draw_data(index, rng)
        return {"index": index} | data.row_fields | self._recover_truth(data, rng)

    def _recover_truth(self, data: SimulatedData, rng: Generator) -> Row:
        seed, truths = int(rng.integers(2**31)), {"max_mass": data.max_mass}
        if data.radii_1_4:
            truths["radius_1_4"] = data.radii_1_4[int(rng.integers(len(data.radii_1_4)))]
        refusal_types = (InputError,) if self.model else (NoFit, NotConverged)
        try:
            if self.model:
                return _summarize_approximation(self.model.score(data.observations), truths)
            posterior = infer(data.observations, seed, self.settings, threads=1)
            return _summarize_posterior(posterior, truths)
        except refusal_types as error:
            return {"refusal": str(error)}


def _summarize_posterior(posterior: Posterior, truths: dict[str, float]) -> dict[str, Any]:
    row: dict[str, Any] = {"refusal": ""}
    if odds := posterior.odds_of_twins:
        row["log_bayes_factor_twins"] = posterior.log_bayes_factor_twins
        row["twins_found"] = odds.low > STRONG_LOG_BAYES_FACTOR
    if posterior.odds_of_transition:
        row["log_bayes_factor_transition"] = posterior.log_bayes_factor_transition
    row["effective_samples"] = posterior.effective_samples
    intervals = posterior.draws.summary(), posterior.prior.summary()
    for name, value in truths.items():
        if all(summary[name] for summary in intervals):
            width, prior_width = (
                summary[name]["high"] - summary[name]["low"] for summary in intervals
            )
            rank = _compute_rank(posterior.draws, name, value)
            row[name] = {"truth": value, "rank": rank, "width": width / prior_width}
            row[name] |= intervals[0][name]
    return row


def _summarize_approximation(
    approximation: Approximation, truths: dict[str, float]
) -> dict[str, Any]:
    summary = approximation.summary()
    row = {key: summary[key] for key in ("log_bayes_factor_twins", "log_bayes_factor_transition")}
    row |= {"refusal": "", "twins_found": row["log_bayes_factor_twins"] > STRONG_LOG_BAYES_FACTOR}
    for name, value in truths.items():
        if summary[name]:
            row[name] = {
                "truth": value,
                "rank": float(approximation.compute_cdf(name, value)),
                **summary[name],
            }
    return row


def covers_truth(estimate: Mapping[str, float]) -> bool:
    """Return whether a 90% credible interval contains the truth.

    Parameters
    ----------
    estimate : mapping
        One quantity's entry in the row of a `RecoveryTrial`.

    Returns
    -------
    bool
    """
    return 0.05 <= estimate["rank"] <= 0.95


def _compute_rank(draws: Draws, name: str, truth: float) -> float:
    values, weights = draws.evaluate(lambda curves: curves.max_mass), draws.weights
    if name == "radius_1_4":
        values, weights = draws.stars_at(1.4)
    return float(weights[values < truth].sum() / weights.sum())

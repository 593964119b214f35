"""Forecast a campaign's constraints by repeated simulation and inference."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nsray.eos.priors import Prior
from nsray.errors import InputError
from nsray.forecasting.forecast_summary import compare_repeats, summarize_repeats
from nsray.forecasting.recovery import RecoveryTrial, SimulatedData
from nsray.forecasting.trials import (
    ProgressCallback,
    Row,
    Trial,
    TrialExecutor,
    run_local_trials,
    run_trials,
)
from nsray.forecasting.truths import TrueCurve, resolve_truths
from nsray.inference.hypotheses import Inference
from nsray.io.observation_builder import build_observation
from nsray.io.observation_reader import read_observations
from nsray.io.stored.fingerprints import (
    compute_fingerprint,
    encode_observations,
    read_example_values,
)
from nsray.models.base import Model
from nsray.models.posterior.model import NeuralPosterior
from nsray.observations.base import MAX_OBSERVATIONS
from nsray.simulation.campaign import Campaign, CampaignLike, resolve_campaign
from nsray.simulation.mock_files import TruthLike

MAX_REPEATS, MAX_VARIANTS = 100_000, 50
DEFAULT_CHECK_COUNT = 5  # Repeats of a network that the sampler also runs
BLOCK_SIZE = 100  # Repeats of a network in one task
DEFAULT_EFFECTIVE_SAMPLES = 400  # Sampler noise is then far below the scatter of repeats.


class Forecast:
    """A forecast for an observing campaign, validated before any repeat runs.

    Parameters
    ----------
    campaign : Campaign, str or Path
        The campaign, or its file.
    truth : str, EOS, curve or Prior
        One equation of state or curve; a prior or its name; "prior", for that of `settings`; or
        "posterior".
    settings : Inference, optional
        Defaults to the settings of `model`, or of `infer`. Unless set, `effective_samples` is 400.
    seed : int, default 0
    counts : sequence of int, optional
        Each adds a variant of the campaign with that number of sources.
    error_scales : sequence of float, optional
        Each adds a variant whose measurement errors are multiplied by it.
    model : NeuralPosterior, optional
        Replaces the sampler.
    checks : int, default 5
        The number of the model's repeats that the sampler also runs.

    Raises
    ------
    InputError
        If an argument is out of range, or `model` was trained for other settings.
    """

    def __init__(
        self,
        campaign: CampaignLike,
        truth: TruthLike | Prior,
        settings: Inference | None = None,
        seed: int = 0,
        counts: Sequence[int] = (),
        error_scales: Sequence[float] = (),
        model: Model | None = None,
        checks: int = DEFAULT_CHECK_COUNT,
    ) -> None:
        if seed < 0 or not all(value > 0 for value in (*counts, *error_scales)):
            raise InputError("Counts and error scales must be above 0, and the seed 0 or more.")
        if len(counts) + len(error_scales) > MAX_VARIANTS:
            raise InputError(f"A forecast takes up to {MAX_VARIANTS} counts and error scales.")
        campaign = resolve_campaign(campaign)
        self.campaign, self.seed = campaign, seed
        self.model, self.checks = _require_neural_posterior(model) if model else None, checks
        self.settings = settings or Inference(**self.model.settings if self.model else {})
        if self.model:
            _require_same_model(self.model, self.settings)
        if "effective_samples" not in self.settings.model_fields_set:
            self.settings = self.settings.model_copy(
                update={"effective_samples": DEFAULT_EFFECTIVE_SAMPLES}
            )
        self.included = read_observations(*campaign.include) if campaign.include else []
        observation_count = (
            max([campaign.count, *counts])
            + len(self.included)
            + len(self.settings.build_observations())
        )
        if observation_count > MAX_OBSERVATIONS:
            raise InputError(
                f"That makes {observation_count:,} observations; infer takes {MAX_OBSERVATIONS:,}."
            )
        points = [(campaign.count, 1.0), *((n, 1.0) for n in counts)]
        points += [(campaign.count, float(scale)) for scale in error_scales]
        self._variants = {point: campaign.rescale(*point) for point in points}
        self.truth_description, self.truths = resolve_truths(
            truth, self.settings, self.included, seed
        )
        # Raises at once if the campaign cannot be simulated.
        self._build_trial(campaign, None).draw_data(0, np.random.default_rng(seed))

        # Files are hashed by their parsed values, not by their paths.
        observations = encode_observations([*self.included, *self.settings.build_observations()])
        table1 = read_example_values("table1")
        inputs = self.settings, seed, observations, self.truths.identity, table1
        self._exact_directories = {
            point: f"repeats/{compute_fingerprint('forecast', variant.sources, *inputs)}"
            for point, variant in self._variants.items()
        }
        digest = self.model and self.model.card.graph + self.model.card.calibration
        self._neural_directories = {
            point: f"repeats/{compute_fingerprint('neural-forecast', directory, digest)}"
            for point, directory in self._exact_directories.items()
            if digest
        }

    @property
    def trial_directories(self) -> list[str]:
        """The subdirectories in which `run` stores repeats."""
        return [*self._exact_directories.values(), *self._neural_directories.values()]

    def run(
        self,
        repeats: int,
        output_directory: str | None = None,
        workers: TrialExecutor = run_local_trials,
        progress: ProgressCallback = lambda *_: None,
    ) -> dict[str, Any]:
        """Run the repeats of every variant.

        Parameters
        ----------
        repeats : int
            From 1 to 100,000.
        output_directory : str, optional
            Stores each repeat. Repeats that it already contains are not run again.
        workers : callable, optional
            The trial executor. Defaults to one local process for each core.
        progress : callable, optional
            Called with a label, the completed count and the total.

        Returns
        -------
        dict
            The campaign's summary statistics and `rows`, and the statistics of its `variants`.

        Raises
        ------
        InputError
            If `repeats` is out of range, or every repeat is refused.
        """
        if not 1 <= repeats <= MAX_REPEATS:
            raise InputError(f"A forecast takes 1 to {MAX_REPEATS:,} repeats, not {repeats:,}.")
        rows_by_variant = {
            point: self._run_variant(
                point, repeats, self.model, output_directory, workers, progress
            )
            for point in self._variants
        }
        rows = rows_by_variant[baseline := (self.campaign.count, 1.0)]
        if all(row["refusal"] for row in rows):
            method = self.model.card.name if self.model else "infer"
            raise InputError(f"{method} refused every repeat. {rows[0]['refusal']}")
        check = None
        if self.model:
            exact = self._run_variant(
                baseline, min(self.checks, repeats), None, output_directory, workers, progress
            )
            check = {"model": self.model.card.name} | compare_repeats(rows, exact)
        return summarize_repeats(rows) | {
            "truth": self.truth_description,
            "count": self.campaign.count,
            "variants": [
                {"count": count, "error_scale": scale}
                | summarize_repeats(rows_by_variant[count, scale])
                for count, scale in sorted(rows_by_variant)
            ],
            "campaign": self.campaign.model_dump(mode="json"),
            "assumptions": self.settings.describe(),
            "settings": self.settings.model_dump(mode="json"),
            "seed": self.seed,
            "approximation": check,
            "rows": rows,
        }

    def _build_trial(self, campaign: Campaign, model: NeuralPosterior | None) -> RecoveryTrial:
        return _ForecastTrial(self.truths, campaign, self.included, self.settings, self.seed, model)

    def _run_variant(
        self,
        point: tuple[int, float],
        repeats: int,
        model: NeuralPosterior | None,
        output_directory: str | None,
        workers: TrialExecutor,
        progress: ProgressCallback,
    ) -> list[Row]:
        trial, (count, scale) = self._build_trial(self._variants[point], model), point
        label = f"{count} sources"
        if scale != 1:
            label += f", errors × {scale:g}"
        directories = self._neural_directories if model else self._exact_directories
        trial_directory = output_directory and f"{output_directory}/{directories[point]}"
        if not model:
            if self.model:
                label += ", exact"
            return run_trials(trial, repeats, workers, trial_directory, progress, label)
        blocks = run_trials(
            partial(_run_block, trial),
            math.ceil(repeats / BLOCK_SIZE),
            workers,
            trial_directory,
            progress,
            label,
        )
        return [row for block in blocks for row in block["rows"]][:repeats]


class _ForecastTrial(RecoveryTrial):
    """A trial whose sources are the rows that `nsray.simulate` would write."""

    no_truth_message = "Almost no truth can hold the masses of the campaign's sources; narrow them."

    def simulate_data(self, truth: TrueCurve, rng: np.random.Generator) -> SimulatedData | None:
        curve = truth.table
        rows = self.campaign.simulate_rows(curve, rng, redraw=self.truths.is_single_curve)
        if not rows:
            return None
        simulated = [build_observation(name, values) for name, values in rows.items()]
        return SimulatedData(
            [*self.included, *simulated],
            curve.max_mass.item(),
            curve.stars_at(1.4).radius.tolist(),
            {"twins": curve.has_twins(self.settings.min_transition_mass).item()},
        )


def _require_neural_posterior(model: Model) -> NeuralPosterior:
    if not isinstance(model, NeuralPosterior):
        raise InputError(f"A forecast's model must be a neural posterior, not {model!r}.")
    return model


def _require_same_model(model: NeuralPosterior, settings: Inference) -> None:
    for name, value in Inference(**model.settings):
        if value != getattr(settings, name) and name not in (
            "effective_samples",
            "max_evaluations",
        ):
            raise InputError(
                f"{model.card.name} was not trained for this setting of {name}. Omit the "
                "model to use the sampler."
            )


def _run_block(trial: Trial, index: int) -> Row:
    return {"index": index, "rows": [trial(index * BLOCK_SIZE + k) for k in range(BLOCK_SIZE)]}

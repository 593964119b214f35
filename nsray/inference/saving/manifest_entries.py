"""One prior's entry in a result's manifest: its settings, seed and evidences."""

from typing import Any

import numpy as np
from pydantic import Field

from nsray.eos.equation_of_state import Ensemble
from nsray.eos.priors import Prior
from nsray.eos.priors.base import Limits, Parameters
from nsray.errors import InputError
from nsray.inference.draws import Draws
from nsray.inference.hypotheses import Inference
from nsray.inference.hypothesis_result import HypothesisResult
from nsray.inference.results import Posterior
from nsray.inference.sampling.bayes_factors import LogEstimate
from nsray.inference.saving.draw_arrays import deserialize_draws, select_group
from nsray.io.chiral_bands import CHIRAL_BANDS, ChiralBand
from nsray.io.fixed_priors import FixedPrior
from nsray.io.stored import storage
from nsray.observations.base import Observation


class _UnavailablePrior(Prior):
    """A placeholder for a user-defined prior, or one that this release cannot build."""

    kind: str
    description: str = Field(exclude=True)
    ranges: Limits = Field(exclude=True)

    @property
    def limits(self) -> Limits:
        """The stored parameter ranges."""
        return self.ranges

    def matter(self, parameters: Parameters) -> Ensemble:
        """Raise `InputError`, since the code of the prior is unavailable."""
        raise InputError(f"The result holds draws of the prior {self.kind}, but not its code.")

    def describe(self) -> str:
        """Return the stored description."""
        return self.description


class _StoredFixedPrior(FixedPrior):
    """A fixed prior whose files are opened only if it is reweighted again."""

    description: str = Field(exclude=True)

    def describe(self) -> str:
        """Return the stored description."""
        return self.description


def get_user_observations(posterior: Posterior) -> list[Observation]:
    """Return the observations that were passed to `infer`.

    Parameters
    ----------
    posterior : Posterior
        The result.

    Returns
    -------
    list of Observation
        Without those that its settings add.
    """
    added_count = len(posterior.settings.build_observations())
    return posterior.observations[: len(posterior.observations) - added_count]


def get_file_chiral_bands(posterior: Posterior) -> list[ChiralBand]:
    """Return the chiral band that the settings read from a file, which may not persist.

    Parameters
    ----------
    posterior : Posterior
        The result.

    Returns
    -------
    list of ChiralBand
        Zero or one band, to be stored as an observation.
    """
    if posterior.settings.evidence.chiral.lower() in ("off", *CHIRAL_BANDS):
        return []
    return [
        observation for observation in posterior.observations if isinstance(observation, ChiralBand)
    ][-1:]


def serialize_posterior(posterior: Posterior) -> dict[str, Any]:
    """Build the manifest entry of a posterior.

    Parameters
    ----------
    posterior : Posterior
        The result.

    Returns
    -------
    dict
        JSON-serializable: everything except its draws and observations.
    """
    prior, settings = posterior.settings.prior, posterior.settings.model_dump(mode="json")
    if get_file_chiral_bands(posterior):
        settings["evidence"]["chiral"] = "off"
    if prior.is_finite_set and prior.input_path:
        settings["prior"]["source"] = storage.normalize_location(prior.input_path)
    elif not type(prior).__module__.startswith("nsray."):
        settings["prior"]["kind"] = f"{type(prior).__name__} (in Python)"
    outcomes = {
        name: {
            "fit": outcome.fit_p_value,
            "evaluations": outcome.evaluation_count,
            "odds": outcome.prior_probability,
            "share": outcome.prior_fraction,
            "evidence": [repr(float(value)) for value in outcome.evidence],  # JSON has no −∞.
        }
        for name, outcome in posterior.outcomes.items()
    }
    metadata = {"description": prior.describe(), "limits": prior.limits}
    return {"seed": posterior.seed, "settings": settings, **metadata, "outcomes": outcomes}


def deserialize_posterior(
    entry: dict[str, Any], user_observations: list[Observation], arrays: dict[str, np.ndarray]
) -> Posterior:
    """Rebuild a posterior from its stored parts.

    Parameters
    ----------
    entry : dict
        From `serialize_posterior`.
    user_observations : list of Observation
        The stored observations.
    arrays : dict of str to ndarray
        This prior's draws, keyed ``HYPOTHESIS/STAGE/NAME``.

    Returns
    -------
    Posterior
        If its prior cannot be rebuilt, it has a placeholder that cannot be sampled.
    """
    stored, description = entry["settings"]["prior"], entry["description"]
    if stored["kind"] == "fixed":
        stored = _StoredFixedPrior(**stored, description=description)
    try:
        settings = Inference(**entry["settings"] | {"prior": stored})
    except InputError:
        placeholder = _UnavailablePrior(
            kind=stored["kind"], description=description, ranges=entry["limits"]
        )
        settings = Inference(**entry["settings"] | {"prior": placeholder})
    observations = [*user_observations, *settings.build_observations()]

    def load_draws(name: str, stage: str) -> Any:
        stage_arrays = select_group(arrays, f"{name}/{stage}")
        return (
            Draws((deserialize_draws(stage_arrays, name, settings, observations),))
            if stage_arrays
            else None
        )

    outcomes = {
        name: HypothesisResult(
            load_draws(name, "prior"),
            load_draws(name, "posterior"),
            LogEstimate(*map(float, outcome["evidence"])),
            outcome["fit"],
            outcome["evaluations"],
            prior_probability=outcome["odds"],
            prior_fraction=outcome["share"],
        )
        for name, outcome in entry["outcomes"].items()
    }
    return Posterior(outcomes, observations, settings, int(entry["seed"]))

"""Injection tests of the credible intervals and Bayes factors of `infer`.

For truths drawn from the prior, the posterior probability below the true value is uniform over many
trials if the code is correct (Cook, Gelman and Rubin 2006). Published tables test the model itself.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from nsray.config import Settings
from nsray.eos.families import hybrid_eos
from nsray.forecasting.recovery import (
    RECOVERED_QUANTITIES,
    STRONG_LOG_BAYES_FACTOR,
    RecoveryTrial,
    SimulatedData,
    covers_truth,
)
from nsray.forecasting.truths import MAX_ATTEMPTS, PriorTruths, TrueCurve, TruthDistribution
from nsray.inference.hypotheses import Inference
from nsray.io.eos_files import read_eos
from nsray.io.stored.fingerprints import (
    compute_fingerprint,
    encode_observations,
    read_example_values,
)
from nsray.models.evaluation.evaluation_curves import find_published_tables
from nsray.observations.measured_stars import PulsarMass
from nsray.simulation.campaign import Campaign
from nsray.simulation.mass_models import AnyMassModel, UniformMassModel
from nsray.simulation.sources import RadiusSource
from nsray.stellar.curves import Curve
from nsray.stellar.solver import solve

# Of the twins added to published tables
TWIN_MASS_RANGE = (1.3, 1.8)  # M☉
MIN_RADIUS_GAP = 1.0  # km
_ATTEMPTS_PER_TABLE = 300


class Calibration(Settings):
    """The config of an injection test.

    Parameters
    ----------
    truths : {"prior", "published", "published_twins"}, default "prior"
        Draws from the prior; LALSuite's one-branch tables above 2 M☉, in turn; or those tables with
        a second branch added.
    tables : {"held_out", "design", "all"}, default "held_out"
        Sorted by name, the tables at even indices are the design half, on which the default prior
        was chosen.
    injections : int, default 200
    stars : int, default 15
        The number of stars in each injection.
    masses : mass distribution, default uniform from 1 to 2 M☉
    mass_error, radius_error : float, default 0.1 M☉ and 0.2 km
        The maximum standard deviations.
    equal_errors : bool, default False
        Whether every star has the maximum errors.
    pulsar : tuple of float, optional
        A measured mass and its error in M☉, added to each injection.
    seed : int, default 0
    inference : Inference
        Defaults to 400 effective samples.
    """

    truths: Literal["prior", "published", "published_twins"] = "prior"
    tables: Literal["held_out", "design", "all"] = "held_out"
    injections: Annotated[int, Field(ge=1, le=100_000)] = 200
    stars: Annotated[int, Field(ge=1, le=500)] = 15
    # A truth that does not support its drawn masses is discarded.
    masses: AnyMassModel = UniformMassModel(low=1.0, high=2.0)
    # Each star's errors are uniform from zero up to these, as in Set 1 of Carvalho et al.
    mass_error: Annotated[float, Field(gt=0, le=0.3)] = 0.1
    radius_error: Annotated[float, Field(gt=0, le=2)] = 0.2
    equal_errors: bool = False  # Every star then has the two errors above.
    pulsar: tuple[float, float] | None = None  # A measured mass and its error, added to each set
    seed: Annotated[int, Field(ge=0)] = 0
    inference: Inference = Field(default_factory=lambda: Inference(effective_samples=400))

    @model_validator(mode="after")
    def _validate_prior(self) -> Self:
        if self.truths == "prior" and self.inference.prior.is_finite_set:
            raise ValueError("truths cannot be drawn from a fixed set")
        return self

    @property
    def campaign(self) -> Campaign:
        """The campaign that generates each injection's stars."""
        errors = {"mass_error": self.mass_error, "radius_error": self.radius_error}
        ranges = {k: {"low": v if self.equal_errors else 0.0, "high": v} for k, v in errors.items()}
        return Campaign(sources=[RadiusSource(count=self.stars, masses=self.masses, **ranges)])

    def build_trial(self) -> RecoveryTrial:
        """Build the trial that maps the index of an injection to its row.

        Returns
        -------
        RecoveryTrial
            Its rows have the name of the hypothesis or of the published table in `truth`.
        """
        truths: TruthDistribution = PriorTruths(self.inference)
        if self.truths != "prior":
            truths = _PublishedTruths(
                self.tables, self.injections, self.truths == "published_twins"
            )
        included = [PulsarMass(*self.pulsar)] if self.pulsar else []
        return _InjectionTrial(truths, self.campaign, included, self.inference, self.seed)

    def compute_key(self) -> str:
        """Compute the fingerprint of the injections, which a longer calibration can reuse.

        Returns
        -------
        str
        """
        # Fewer injections than published tables are spread over them, so their number counts.
        table_count = 0 if self.truths == "prior" else len(solve_one_branch_tables(self.tables))
        return compute_fingerprint(
            "injections",
            self.model_copy(update={"injections": min(self.injections, table_count)}),
            encode_observations(self.inference.build_observations()),
            read_example_values("table1"),
        )


@cache
def solve_one_branch_tables(subset: str) -> list[tuple[str, Curve]]:
    """Solve the published tables that have one stable branch and reach 2 M☉.

    Parameters
    ----------
    subset : {"design", "held_out", "all"}

    Returns
    -------
    list of (str, Curve)
        Sorted by name.
    """
    curves = [
        (name, solve(read_eos(file))) for name, file in sorted(find_published_tables().items())
    ]
    selected = [(name, c) for name, c in curves if c.max_mass >= 2 and not c.table.has_twins()[0]]
    return {"design": selected[::2], "held_out": selected[1::2], "all": selected}[subset]


def _add_twin_branch(hadronic: Curve, rng: Generator) -> Curve | None:
    """Add a random phase transition; None unless it gives distinct twins and reaches 2 M☉."""
    star = hadronic.stars_at(rng.uniform(*TWIN_MASS_RANGE))[0]
    density = star.central_energy_density
    jump, core_cs2 = density * rng.uniform(0.3, 1.5), rng.uniform(0.5, 1)
    curve = solve(hybrid_eos(hadronic.eos, density, jump, core_cs2))
    twins = curve.stars_at(star.mass - 0.002)
    has_gap = len(twins) == 2 and twins[0].radius - twins[1].radius >= MIN_RADIUS_GAP
    return curve if has_gap and curve.max_mass >= 2 else None


@dataclass(frozen=True)
class _PublishedTruths(TruthDistribution):
    """The published tables of `subset` in turn, with a second branch if `add_twins`."""

    subset: str
    trial_count: int
    add_twins: bool

    def draw_curve(self, rng: Generator, index: int, attempt: int) -> TrueCurve | None:
        tables = solve_one_branch_tables(self.subset)
        # Fewer trials than tables are spread over them all. A table too soft for twins is
        # replaced by the next.
        stride = max(len(tables) / self.trial_count, 1)
        name, hadronic = tables[int(index * stride + attempt // _ATTEMPTS_PER_TABLE) % len(tables)]
        curve = _add_twin_branch(hadronic, rng) if self.add_twins else hadronic
        return TrueCurve(curve.table, name, curve) if curve else None


class _InjectionTrial(RecoveryTrial):
    """A trial whose sources form one set of `Stars`, and whose true values are the solver's."""

    max_attempts = 100 * MAX_ATTEMPTS
    no_truth_message = "No truth can hold the masses that were drawn; lower them."

    def simulate_data(self, truth: TrueCurve, rng: Generator) -> SimulatedData | None:
        curve = truth.solution
        assert curve is not None
        if not (stars := self.campaign.stars(curve, rng)):
            return None
        radii = [star.radius for star in curve.stars_at(1.4)]
        return SimulatedData([stars, *self.included], curve.max_mass, radii, {"truth": truth.name})


def summarize_injections(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Summarize the injections of a calibration.

    Parameters
    ----------
    rows : list of dict
        One row of `Calibration.build_trial` for each injection.

    Returns
    -------
    dict
        The coverage of each 90% credible interval, its median width relative to the prior's, and
        statistics of the log Bayes factors.
    """
    summary: dict[str, Any] = {"injections": len(rows)}
    summary["refused"] = sum(bool(row["refusal"]) for row in rows)
    for name in RECOVERED_QUANTITIES:
        if estimates := [row[name] for row in rows if name in row]:
            summary[name] = {
                "trials": len(estimates),
                "coverage": float(np.mean([covers_truth(estimate) for estimate in estimates])),
                "width_over_prior": float(np.median([estimate["width"] for estimate in estimates])),
            }
    for name in ("log_bayes_factor_twins", "log_bayes_factor_transition"):
        if log_factors := [row[name] for row in rows if math.isfinite(row.get(name, math.nan))]:
            strong_fraction = float(np.mean(np.greater(log_factors, STRONG_LOG_BAYES_FACTOR)))
            summary[name] = {
                "median": np.median(log_factors),
                "largest": max(log_factors),
                "above_3": strong_fraction,
            }
    return summary

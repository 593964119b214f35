"""The result of the neural posterior: intervals, bands, draws and Bayes factors from quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from nsray.errors import InputError
from nsray.models.base import ModelResult, ResultTable
from nsray.models.posterior import layout
from nsray.observations.intervals import (
    DEFAULT_CREDIBLE_LEVEL,
    MIN_BAND_FRACTION,
    Band,
    Interval,
    compute_quantile_levels,
    format_interval,
    to_json_value,
)
from nsray.quantities import get_quantity

NOTICE = "This is a neural network's approximation. For an answer to publish, run `nsray infer`."
# Minimum probability that a star exists for its interval to be reported
MIN_STAR_PROBABILITY = 0.01
# A larger |ln B| is reported as a bound: too few training sets reach it to rank them.
MAX_LOG_BAYES_FACTOR = 5.0
MAX_DRAW_COUNT = 10_000_000
BAND_QUANTITIES = "radius", "pressure_at_density", "sound_speed_squared"
_IS_LOG_ROW = np.isin(
    np.repeat([*layout.QUANTITIES], [*map(len, layout.QUANTITIES.values())]), layout.LOGARITHMIC
)


@dataclass(frozen=True, repr=False)
class Approximation(ModelResult):
    """An approximation of the posterior of `infer`.

    For many sets, the first three attributes have a leading axis over the sets, and each bound of
    an interval is an array.

    Attributes
    ----------
    quantiles : ndarray, shape (quantity_count, deviate_count)
        Marginal quantiles in the order of `layout`, as logarithms for `layout.LOGARITHMIC`.
    correlation_cholesky : ndarray, shape (4, 4)
        Cholesky factor of the Gaussian copula of the quantities in `layout.JOINT_ROWS`.
    probabilities : ndarray, shape (3,)
        Posterior probabilities of "smooth", "kinked" and "twins".
    prior_quantiles, prior_probabilities : ndarray
        The quantiles and probabilities of the prior.
    prior_name : str
        Name of the training prior.
    observations : Sequence[Any]
        The scored observations, for a single set.
    """

    maskable_fields = "quantiles", "correlation_cholesky", "probabilities"

    quantiles: Any
    correlation_cholesky: Any
    probabilities: Any
    prior_quantiles: np.ndarray = field(kw_only=True)
    prior_probabilities: np.ndarray = field(kw_only=True)
    prior_name: str = field(kw_only=True)
    observations: Sequence[Any] = field(kw_only=True, default=())

    @property
    def radius_1_4(self) -> Interval:
        """Median and 90% credible interval of the radius at 1.4 M☉, in km."""
        return self.interval("radius_1_4")

    @property
    def radius_2_0(self) -> Interval:
        """Median and 90% credible interval of the radius at 2.0 M☉, in km."""
        return self.interval("radius_2_0")

    @property
    def tidal_deformability_1_4(self) -> Interval:
        """Median and 90% credible interval of the dimensionless Λ at 1.4 M☉."""
        return self.interval("tidal_deformability_1_4")

    @property
    def max_mass(self) -> Interval:
        """Median and 90% credible interval of the maximum mass, in M☉."""
        return self.interval("max_mass")

    def interval(self, name: str, level: float = DEFAULT_CREDIBLE_LEVEL) -> Interval:
        """Compute a median and central credible interval.

        Parameters
        ----------
        name : str
            "radius_1_4", "radius_2_0" (km), "tidal_deformability_1_4" or "max_mass" (M☉).
        level : float, default 0.9
            Credible level, up to 0.998.

        Returns
        -------
        Interval
            Conditional on the existence of the star; NaN if that has a probability below 1%.

        Raises
        ------
        InputError
            If `name` is unknown or `level` is out of range.
        """
        if name not in layout.JOINT_ROWS:
            raise InputError(
                f"There is no interval of {name!r}, only of {', '.join(layout.JOINT_ROWS)}."
            )
        values = _compute_intervals(self.quantiles, layout.JOINT_ROWS[name], level)
        if mass := get_quantity(name).coordinate:
            has_star = self.compute_max_mass_exceedance(mass) >= MIN_STAR_PROBABILITY
            values = np.where(has_star, values, np.nan)
        return Interval(*(values.tolist() if values.ndim == 1 else values))

    def compute_max_mass_exceedance(self, mass: float) -> Any:
        """Compute the probability that the maximum mass exceeds `mass`.

        Parameters
        ----------
        mass : float
            Mass in M☉.

        Returns
        -------
        float or ndarray
            One probability per set.
        """
        return 1 - self.compute_cdf("max_mass", mass)

    def compute_cdf(self, name: str, value: Any) -> Any:
        """Evaluate the marginal cumulative distribution function of a quantity.

        Parameters
        ----------
        name : str
            A quantity, as for `interval`.
        value : float or ndarray
            One value, or one per set, in the quantity's unit.

        Returns
        -------
        float or ndarray
            The probability that the quantity is below `value`.
        """
        row = layout.JOINT_ROWS[name]
        quantiles = np.asarray(self.quantiles)[..., row, :]
        return _interpolate_cdf(quantiles, np.log(value) if _IS_LOG_ROW[row] else value)

    def probability(self, hypothesis: str) -> Any:
        """Return the posterior probability of a hypothesis.

        Parameters
        ----------
        hypothesis : str
            "smooth", "kinked", "twins", or "one_branch" for the first two together.

        Returns
        -------
        float or ndarray
            One probability per set.
        """
        names = ("smooth", "kinked") if hypothesis == "one_branch" else (hypothesis,)
        return (np.asarray(self.probabilities) @ np.isin(layout.HYPOTHESES, names))[()]

    @property
    def log_bayes_factor_twins(self) -> Any:
        """ln B of twin stars against one branch, clipped to ±5."""
        smooth, kinked, twins = self._evidences
        return np.log(2 * twins / (smooth + kinked)).clip(
            -MAX_LOG_BAYES_FACTOR, MAX_LOG_BAYES_FACTOR
        )

    @property
    def log_bayes_factor_transition(self) -> Any:
        """ln B of a first-order phase transition against none, clipped to ±5."""
        smooth, kinked, twins = self._evidences
        return np.log((kinked + twins) / (2 * smooth)).clip(
            -MAX_LOG_BAYES_FACTOR, MAX_LOG_BAYES_FACTOR
        )

    @property
    def _evidences(self) -> np.ndarray:
        return (np.asarray(self.probabilities) / self.prior_probabilities).T + 1e-30

    def band(
        self, quantity: str, level: float = DEFAULT_CREDIBLE_LEVEL, prior: bool = False
    ) -> Band:
        """Compute a pointwise credible band of a single set, like `Posterior.band`.

        Parameters
        ----------
        quantity : str
            "radius" (km, against mass), "pressure_at_density" (MeV/fm³, against baryon density) or
            "sound_speed_squared" (against energy density).
        level : float, default 0.9
            Credible level, up to 0.998.
        prior : bool, default False
            Whether to return the band of the prior.

        Returns
        -------
        Band
            The band on the grid of `layout.QUANTITIES`, without masses that are rarely reached.

        Raises
        ------
        InputError
            If `quantity` or `level` is unsupported, or the result is not of one accepted set.
        """
        if quantity not in BAND_QUANTITIES:
            raise InputError(
                f"The neural posterior has bands of {', '.join(BAND_QUANTITIES)}; "
                "`nsray infer` has more."
            )
        quantiles = self.prior_quantiles if prior else self._require_single_set()
        x = layout.QUANTITIES[quantity]
        median, low, high = _compute_intervals(quantiles, layout.ROWS[quantity], level)
        if quantity == "sound_speed_squared":
            median, low, high = np.clip([median, low, high], 0, 1)
        if quantity != "radius":
            return Band(x, median, low, high, np.ones(len(x)))
        probability = 1 - _interpolate_cdf(quantiles[layout.JOINT_ROWS["max_mass"]], x)
        return Band(
            *np.array([x, median, low, high, probability])[:, probability >= MIN_BAND_FRACTION]
        )

    def compute_max_central_density(self, quantity: str) -> float:
        """Compute the median central density of the densest stable star.

        Parameters
        ----------
        quantity : str
            "density" (fm⁻³) or "energy_density" (MeV/fm³).

        Returns
        -------
        float
            The posterior median, for a single set.
        """
        return _compute_intervals(
            self._require_single_set(),
            layout.ROWS[f"central_{quantity}"].start,
            DEFAULT_CREDIBLE_LEVEL,
        )[0]

    def draw(self, count: int = 2000, seed: int = 0) -> dict[str, np.ndarray]:
        """Draw equally weighted samples of the four joint quantities of a single set.

        Parameters
        ----------
        count : int, default 2000
            Number of draws, from 1 to 10,000,000.
        seed : int, default 0
            Random seed.

        Returns
        -------
        dict[str, ndarray]
            Arrays of shape (count,) by the names of `interval`; NaN where the maximum mass is below
            the star's mass.

        Raises
        ------
        InputError
            If `count` is out of range, or the result is not of one accepted set.
        """
        if not 1 <= count <= MAX_DRAW_COUNT:
            raise InputError(f"The number of draws must be 1 to {MAX_DRAW_COUNT:,}, not {count}.")
        quantiles, draws = self._require_single_set(), dict[str, np.ndarray]()
        normals = self.correlation_cholesky @ np.random.default_rng(seed).standard_normal(
            (4, count)
        )
        for (name, row), normal in reversed(
            [*zip(layout.JOINT_ROWS.items(), normals, strict=True)]
        ):
            mass = get_quantity(name).coordinate
            has_star = draws["max_mass"] >= mass if mass else np.ones(count, bool)
            # Transform by rank, so that the draws with such a star follow its conditional marginal.
            deviates = ndtri((normal[has_star].argsort().argsort() + 0.5) / has_star.sum())
            values = np.full(count, np.nan)
            values[has_star] = np.interp(deviates, layout.DEVIATES, quantiles[row])
            draws[name] = np.exp(values) if _IS_LOG_ROW[row] else values
        return {name: draws[name] for name in layout.JOINT_ROWS}

    @property
    def verdict(self) -> str:
        """A sentence with the probabilities of the three hypotheses."""
        smooth, kinked, twins = (_format_percent(value) for value in self.probabilities)
        return (
            f"Twin stars have a probability of {twins}, "
            f"from {self.prior_probabilities[2]:.0%} before these "
            f"data; one branch with a transition has {kinked}, and smooth matter {smooth}."
        )

    def summary(self, level: float = DEFAULT_CREDIBLE_LEVEL) -> dict[str, Any]:
        """Summarize the posterior of a single set.

        Parameters
        ----------
        level : float, default 0.9
            Credible level of the intervals.

        Returns
        -------
        dict[str, Any]
            The keys of `Posterior.summary` that the network provides, and "approximate".

        Raises
        ------
        InputError
            If `level` is out of range, or the result is not of one accepted set.
        """
        self._require_single_set()
        log_bayes_factors = {
            "twins": self.log_bayes_factor_twins,
            "transition": self.log_bayes_factor_transition,
        }
        bounds = {
            key: {-MAX_LOG_BAYES_FACTOR: "upper", MAX_LOG_BAYES_FACTOR: "lower"}.get(value)
            for key, value in log_bayes_factors.items()
        }
        return {name: to_json_value(self.interval(name, level)) for name in layout.JOINT_ROWS} | {
            "share_reaching_2_0": float(self.compute_max_mass_exceedance(2.0)),
            "level": level,
            "prior": self.prior_name,
            "approximate": True,
            "log_bayes_factor_twins": float(log_bayes_factors["twins"]),
            "log_bayes_factor_bound": bounds["twins"],
            "log_bayes_factor_transition": float(log_bayes_factors["transition"]),
            "log_bayes_factor_transition_bound": bounds["transition"],
            "verdict": self.verdict,
            "caveats": [NOTICE],
            "hypotheses": {
                name: {"probability": float(self.probability(name))} for name in layout.HYPOTHESES
            },
        }

    def as_json(self) -> dict[str, Any]:
        """Return `summary`; for many sets, a list under each key with None for rejected sets."""
        if self.quantiles.ndim == 2:
            return self.summary()
        refusals = np.broadcast_to(self.refusal, len(self.quantiles)).tolist()
        rows = [{} if refusal else self[k].summary() for k, refusal in enumerate(refusals)]
        columns = {key: [row.get(key) for row in rows] for key in max(rows, key=len)}
        return columns | ({"refusal": refusals} if any(refusals) else {})

    def format_table(self) -> ResultTable:
        """Format the posterior and prior intervals of a single set as a table."""
        rows = []
        for name, row in layout.JOINT_ROWS.items():
            quantity = get_quantity(name)
            prior = Interval(*_compute_intervals(self.prior_quantiles, row, DEFAULT_CREDIBLE_LEVEL))
            cells = [
                format_interval(interval, quantity.summary_format)
                for interval in (self.interval(name), prior)
            ]
            rows.append([quantity.heading, *cells])
        header = "Median, 90%", "Approximate posterior", "Prior"
        return ResultTable(header, rows, f"{self.verdict}\n{NOTICE}")

    def _require_single_set(self) -> np.ndarray:
        if self.quantiles.ndim > 2:
            raise InputError(
                "This result holds many sets; index it to select one, as in result[0]."
            )
        if self.refusal:
            raise InputError(self.refusal)
        return self.quantiles

    def __repr__(self) -> str:
        if self.quantiles.ndim > 2:
            return f"Approximation({len(self.quantiles):,} sets)"
        radius, mass = self.radius_1_4.median, self.max_mass.median
        return f"Approximation(R(1.4) = {radius:.2f} km, M_max = {mass:.2f} M☉)"


def _compute_intervals(quantiles: np.ndarray, rows: int | slice, level: float) -> np.ndarray:
    """Return the median, lower bound and upper bound along a new first axis."""
    deviates = ndtri(compute_quantile_levels(level))
    if deviates[2] > layout.DEVIATES[-1]:
        raise InputError("The neural posterior gives levels up to 0.998; `nsray infer` gives any.")
    weights = [np.interp(deviates, layout.DEVIATES, unit) for unit in np.eye(len(layout.DEVIATES))]
    values = np.moveaxis(np.asarray(quantiles)[..., rows, :] @ weights, -1, 0)
    return np.exp(values) if _IS_LOG_ROW[rows].all() else values


def _interpolate_cdf(quantiles: np.ndarray, value: Any) -> Any:
    """Evaluate the CDF by summing the fraction of each quantile step that is below `value`."""
    steps = np.maximum(np.diff(quantiles), 1e-9)
    fractions = ((np.asarray(value)[..., None] - quantiles[..., :-1]) / steps).clip(0, 1)
    tail_probability = ndtr(layout.DEVIATES[0])
    cdf = ndtr(layout.DEVIATES[0] + fractions @ np.diff(layout.DEVIATES))
    return ((cdf - tail_probability) / (1 - 2 * tail_probability)).clip(0, 1)


def _format_percent(probability: float) -> str:
    return (
        "under 1%"
        if probability < 0.01
        else "over 99%"
        if probability > 0.99
        else f"{probability:.0%}"
    )

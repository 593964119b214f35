"""Evaluation of the sound-speed network and of the equations of state that it reconstructs."""

from typing import Any

import numpy as np

from nsray.eos.equation_of_state import Ensemble
from nsray.eos.priors import SoundSpeedPrior
from nsray.io.stored.datasets import Columns, Dataset
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.models.sound_speed.model import SoundSpeedEstimate, SoundSpeedEstimator
from nsray.simulation.mock_sets import SOUND_SPEED_COLUMNS, MockSettings, read_sound_speeds
from nsray.stellar.curves import Curve, Curves
from nsray.stellar.profile import radial_profile
from nsray.stellar.solver import solve
from nsray.units import SATURATION_ENERGY_DENSITY

BAND_LEVELS = (0.05, 0.175, 0.5, 0.825, 0.95)  # The median and the 65% and 90% bands
DENSITIES = np.linspace(0.6, 9.99, 190)  # ε/ε₀
EXTENDED_DENSITIES = np.geomspace(0.6, 90, 190)
RADII = np.linspace(0, 15, 151)
MASSES = np.linspace(0.5, 4, 71)
STAR_MASSES = (1.6, 2.2)
HISTOGRAM_RANGES = {"cs2": (0.0, 1.0), "anomaly": (-0.55, 0.36)}


def compute_metrics(
    model: SoundSpeedEstimator, datasets: dict[str, Dataset], report: ReportSettings
) -> dict[str, Any]:
    """Evaluate a sound-speed estimator on the test split.

    Parameters
    ----------
    model : SoundSpeedEstimator
        The estimator.
    datasets : dict[str, Dataset]
        The model's datasets, by name.
    report : ReportSettings
        Sample sizes and options of the evaluation.

    Returns
    -------
    dict[str, Any]
        Losses, coverage and interval widths per segment, radius errors, distributions of c_s² and
        the trace anomaly against density and stellar radius, and the headline "metrics".
    """
    (data,) = datasets.values()
    settings, ensemble, rng = MockSettings(**data.config), data.ensemble, np.random.default_rng(0)
    curves, prior = ensemble.read_branches("test"), SoundSpeedPrior(**ensemble.config["prior"])
    curve_indices = np.arange(report.sets) % len(curves)
    truth = read_sound_speeds(ensemble, curves.ids[curve_indices])
    training_values = read_sound_speeds(
        ensemble, ensemble.read("parameters", "train", ["eos"])["eos"]
    )
    baseline_loss = ((np.log1p(truth) - np.log1p(training_values).mean(axis=0)) ** 2).mean(axis=0)
    noise_results = {}
    catalogue_fractions = {"the paper's": 0.0, "Table 1's": 1.0}
    catalogue_fractions = (
        {"the campaign's": 0.0} if settings.noise.kind == "campaign" else catalogue_fractions
    )
    for name, fraction in catalogue_fractions.items():
        table, _ = settings.model_copy(update={"catalogue_share": fraction}).draw(
            curves, curve_indices, rng
        )
        estimate = model.evaluate(table)
        width = (estimate.cs2_high - estimate.cs2_low) / (estimate.prior_high - estimate.prior_low)
        noise_results[name] = {
            "loss": ((np.log1p(truth) - np.log1p(estimate.cs2)) ** 2).mean(axis=0).tolist(),
            "coverage": ((estimate.cs2_low <= truth) & (truth <= estimate.cs2_high))
            .mean(0)
            .tolist(),
            "width": width.mean(axis=0).tolist(),
            "spread": estimate.cs2.std(axis=0).tolist(),
        }
    # The paper reconstructs 5,000 equations of state, each from one set.
    count = min(report.sets // 4, len(curves))
    table, _ = settings.model_copy(update={"catalogue_share": 0.0}).draw(
        curves, curve_indices[:count], rng
    )
    parameters = {
        name: column[:count] for name, column in ensemble.read("parameters", "test").items()
    }
    predictions = model.graph(table)
    true_curves = solve(prior.build(parameters))
    reconstructed = solve(reconstruct_eos(prior, predictions))
    unextended_eos, extended_eos = (
        reconstruct_eos(
            prior.model_copy(update={"conformal_extension": extended}), predictions, rng
        )
        for extended in (False, True)
    )
    extended_prior = prior.model_copy(update={"conformal_extension": True})
    loss = float(np.mean(noise_results[next(iter(catalogue_fractions))]["loss"]))
    return {
        "sets": report.sets,
        "rebuilt": count,
        "places": model.segment_labels,
        "train_loss": model.card.history[-1]["train_loss"],
        "blind_loss": baseline_loss.tolist(),
        "kinds": noise_results,
        "medians": {
            "network": np.median(predictions, 0).tolist(),
            "prior": np.median(truth, 0).tolist(),
        },
        "radius_errors": {
            str(mass): _summarize_errors(
                reconstructed.radius_at(mass) - true_curves.radius_at(mass)
            )
            for mass in (1.4, 2.0)
        },
        "example": {
            "stars": table[0].tolist(),
            "true": _serialize_branches(true_curves),
            "rebuilt": _serialize_branches(reconstructed),
            "prior": compute_radius_bands(true_curves).tolist(),
        },
        "near": _summarize_by_density(unextended_eos, true_curves.ensemble, DENSITIES),
        "far": _summarize_by_density(
            extended_eos, reconstruct_eos(extended_prior, truth[:count], rng), EXTENDED_DENSITIES
        ),
        "extended": _summarize_by_density(extended_eos, true_curves.ensemble, DENSITIES),
        "inside": {
            str(mass): _summarize_profiles(reconstructed, true_curves, mass) for mass in STAR_MASSES
        },
        "metrics": {
            "test_loss": loss,
            "loss_over_ignoring_the_stars": loss / baseline_loss.mean(),
            "least_coverage": min(min(result["coverage"]) for result in noise_results.values()),
        },
    }


def reconstruct_eos(
    prior: SoundSpeedPrior, cs2: np.ndarray, rng: np.random.Generator | None = None
) -> Ensemble:
    """Build equations of state from the c_s² of the segments.

    The network does not constrain lower or higher densities, so the chiral EFT stiffness is set to
    the middle of its band, and any extension is drawn from the prior.

    Parameters
    ----------
    prior : SoundSpeedPrior
        The parametrization.
    cs2 : ndarray, shape (eos_count, segment_count)
        Squared speeds of sound, in units of c².
    rng : Generator, optional
        Draws the remaining parameters. By default it is seeded with 0.

    Returns
    -------
    Ensemble
        One equation of state per row.
    """
    rng = rng or np.random.default_rng(0)
    parameters: Columns = {name: rng.random(len(cs2)) for name in prior.limits}
    parameters["stiffness"][:] = 0.5
    return prior.build(parameters | dict(zip(SOUND_SPEED_COLUMNS, cs2.T, strict=True)))


def reconstruct_estimate(
    model: SoundSpeedEstimator, estimate: SoundSpeedEstimate
) -> tuple[np.ndarray, np.ndarray, Curve, np.ndarray]:
    """Reconstruct the equation of state and the mass-radius curve of one estimate.

    Parameters
    ----------
    model : SoundSpeedEstimator
        The estimator, which provides the prior.
    estimate : SoundSpeedEstimate
        The estimate of a single set.

    Returns
    -------
    energy_density : ndarray, shape (600,)
        Grid in MeV/fm³.
    cs2 : ndarray, shape (5, 600)
        c_s² of the estimate, its lower and upper bounds, and the prior's bounds.
    curve : Curve
        Mass-radius curve of the estimate.
    prior_radii : ndarray
        `compute_radius_bands` of prior curves that reach 2 M☉.
    """
    prior = SoundSpeedPrior(**model.prior)
    energy = np.linspace(100, prior.densities[-1] - 1, 600)
    fields = ("cs2", "cs2_low", "cs2_high", "prior_low", "prior_high")
    ensemble = reconstruct_eos(prior, np.array([getattr(estimate, field) for field in fields]))
    prior_curves = solve(prior.sample(1000))
    radii = compute_radius_bands(prior_curves[prior_curves.max_mass >= 2])
    return energy, ensemble.sound_speed_squared_at(energy), solve(ensemble[0]), radii


def compute_bands(values: np.ndarray) -> np.ndarray:
    """Compute pointwise quantiles at `BAND_LEVELS`.

    Parameters
    ----------
    values : ndarray, shape (sample_count, point_count)
        Samples, with NaN for missing values.

    Returns
    -------
    ndarray, shape (5, point_count)
        Quantiles; NaN unless more than 10% of the samples are finite.
    """
    has_enough_values = np.isfinite(values).mean(axis=0) > 0.1
    return np.where(
        has_enough_values,
        np.nanquantile(np.where(has_enough_values, values, 0), BAND_LEVELS, axis=0),
        np.nan,
    )


def compute_radius_bands(curves: Curves) -> np.ndarray:
    """Compute pointwise quantiles of the radius at `MASSES`.

    Parameters
    ----------
    curves : Curves
        Mass-radius curves.

    Returns
    -------
    ndarray, shape (5, mass_count)
        Radii in km, as from `compute_bands`.
    """
    return compute_bands(np.column_stack([curves.radius_at(mass) for mass in MASSES]))


def _summarize_errors(errors: np.ndarray) -> list[float]:
    """Return the mean, the root mean square, and the fraction of NaN errors."""
    return [np.nanmean(errors), np.sqrt(np.nanmean(errors**2)), np.isnan(errors).mean()]


def _serialize_branches(curves: Curves) -> list[Any]:
    return [[branch.radius.tolist(), branch.mass.tolist()] for branch in curves[0].branches]


def _summarize_distribution(
    quantity: str, network: np.ndarray, prior: np.ndarray
) -> dict[str, Any]:
    counts = [np.histogram(column, 80, HISTOGRAM_RANGES[quantity])[0] for column in network.T]
    summary = {
        "density": np.transpose(counts),
        "network": compute_bands(network),
        "prior": compute_bands(prior),
    }
    return {key: values.round(4).tolist() for key, values in summary.items()}


def _summarize_by_density(
    network: Ensemble, prior: Ensemble, densities: np.ndarray
) -> dict[str, Any]:
    energy = densities * SATURATION_ENERGY_DENSITY
    return {
        "cs2": _summarize_distribution(
            "cs2", *(ensemble.sound_speed_squared_at(energy) for ensemble in (network, prior))
        ),
        "anomaly": _summarize_distribution(
            "anomaly", *(ensemble.trace_anomaly_at(energy) for ensemble in (network, prior))
        ),
    }


def _summarize_profiles(network: Curves, prior: Curves, mass: float) -> dict[str, Any]:
    rows = []
    for curves in (network, prior):
        stars = [
            radial_profile(curve, mass) for curve in curves[np.isfinite(curves.radius_at(mass))]
        ]
        fields = ("sound_speed_squared", "trace_anomaly", "energy_density")
        rows.append(
            np.array(
                [
                    [
                        np.interp(RADII, star.radius, getattr(star, name), right=np.nan)
                        for star in stars
                    ]
                    for name in fields
                ]
            )
        )
    centre = np.quantile(rows[0][2, :, 0], [0.05, 0.95]) / SATURATION_ENERGY_DENSITY
    distributions = {
        name: _summarize_distribution(name, rows[0][k], rows[1][k])
        for k, name in enumerate(HISTOGRAM_RANGES)
    }
    return distributions | {"centre": centre.tolist()}

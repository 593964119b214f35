"""The `nsray score` figure of a sound-speed estimator."""

from matplotlib.figure import Figure

from nsray.models.sound_speed.metrics import MASSES, reconstruct_estimate
from nsray.models.sound_speed.model import SoundSpeedEstimator
from nsray.observations.measured.stars import Stars
from nsray.reports.page import BLUE, GREY, create_panels
from nsray.reports.star_ellipses import draw_star_ellipses


def build_figure(model: SoundSpeedEstimator, stars: Stars) -> Figure:
    """Plot the estimated c_s² against energy density, and its mass-radius curve with the stars.

    Parameters
    ----------
    model : SoundSpeedEstimator
        A sound-speed estimator.
    stars : Stars
        One set of stars.

    Returns
    -------
    Figure
        Two panels, each with the prior's 90% band.

    Raises
    ------
    InputError
        If `model` rejects `stars`.
    """
    figure, (left, right) = create_panels(2)
    energy_density, cs2, curve, prior_radii = reconstruct_estimate(model, model.score(stars))
    estimate, low, high, prior_low, prior_high = cs2
    left.fill_between(energy_density, prior_low, prior_high, color="0.88", label="prior, 90%")
    left.fill_between(energy_density, low, high, color=BLUE, alpha=0.3, label="90% interval")
    left.plot(energy_density, estimate, color=BLUE, label="estimate")
    left.axhline(1 / 3, color=GREY, linestyle=":", linewidth=0.8)
    left.set(xlabel="Energy density [MeV/fm³]", ylabel="$c_s^2$", ylim=(0, 1.2))
    left.legend(fontsize="small", ncols=3, loc="upper center", columnspacing=0.8, frameon=False)
    right.fill_betweenx(MASSES, prior_radii[0], prior_radii[-1], color="0.88", label="prior, 90%")
    for index, branch in enumerate(curve.branches):
        mask = branch.mass > MASSES[0]
        label = None if index else "the estimate's curve"
        right.plot(branch.radius[mask], branch.mass[mask], color=BLUE, label=label)
    draw_star_ellipses(right, stars)
    return figure

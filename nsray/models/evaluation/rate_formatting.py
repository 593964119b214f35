"""Text and plots of detection rates with their binomial confidence intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nsray.models.evaluation.detector_evaluation import CAMPAIGN_LABEL_PREFIX, PAPER_ERROR_BOUNDS


def describe_noise(name: str) -> str:
    """Describe a noise model for a caption.

    Parameters
    ----------
    name : str
        One of the sets of Carvalho et al., such as "Set 1"; a campaign's label; or upper bounds on
        the errors, such as "0.1 M☉, 0.3 km".

    Returns
    -------
    str
        A noun phrase.
    """
    if name.startswith(CAMPAIGN_LABEL_PREFIX):
        return "the masses and errors of their campaign, which need not straddle a gap"
    if name not in PAPER_ERROR_BOUNDS:
        return f"errors uniform up to {name.replace(', ', ' and ')}"
    mass, radius = PAPER_ERROR_BOUNDS[name]
    errors = f"errors uniform up to {mass:g} M☉ and {radius:g} km" if radius else "no errors"
    return f"{errors} ({name})"


def compute_wilson_interval(rate: float | np.ndarray, set_count: int) -> np.ndarray:
    """Compute the 95% Wilson score interval of a binomial rate.

    The limits are (p + z²/2n ± sqrt(z² p (1 − p)/n + z⁴/4n²)) / (1 + z²/n), with z = 1.96.

    Parameters
    ----------
    rate : float or ndarray
        Observed rate p.
    set_count : int
        Number of trials n.

    Returns
    -------
    ndarray, shape (2, ...)
        Lower and upper limits.
    """
    z2 = 1.96**2 / set_count
    half_width = np.sqrt(z2 * rate * (1 - rate) + z2**2 / 4)
    return (rate + z2 / 2 + np.array([-half_width, half_width])) / (1 + z2)


def format_rate(rate: float, set_count: int) -> str:
    """Format a rate as a percentage with its 95% Wilson interval.

    Parameters
    ----------
    rate : float
        Observed rate, between 0 and 1.
    set_count : int
        Number of trials.

    Returns
    -------
    str
        For example "50.0% (40.4 to 59.6)".
    """
    low, high = 100 * compute_wilson_interval(rate, set_count)
    digits = 2 if rate < 0.05 else 1
    return f"{100 * rate:.{digits}f}% ({abs(low):.{digits}f} to {high:.{digits}f})"


def draw_rates(
    axes: Any, x: Sequence[float], rates: Sequence[float], set_count: int, **style: Any
) -> None:
    """Draw rates as a line, with their 95% Wilson intervals as a band.

    Parameters
    ----------
    axes : Axes
        Axes to draw on.
    x, rates : sequence of float
        Abscissas and observed rates, of equal length.
    set_count : int
        Number of trials per rate.
    **style
        Passed to `Axes.plot`.
    """
    (line,) = axes.plot(x, rates, marker=".", **style)
    band = compute_wilson_interval(np.array(rates), set_count)
    axes.fill_between(x, *band, color=line.get_color(), alpha=0.25, linewidth=0)

"""Apply the solver's stability criterion to sequences of stars from other solvers."""

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray, compiled
from nsray.errors import InputError
from nsray.stellar.kernels.sequence import (
    BREAK,
    HIGH_H,
    LOW_H,
    MASS,
    RADIUS,
    SEPARATING_DIP,
    STAR_COLUMNS,
    H,
    find_spans,
    is_compact,
)

_MIN_RADIUS_JUMP = 0.2  # km


def find_stable_branches(mass: FloatArray, radius: FloatArray) -> list[IntArray]:
    """Find the stable branches of a sequence of stars.

    Parameters
    ----------
    mass, radius : ndarray, shape (star_count,)
        In M☉ and km, by increasing or decreasing central density.

    Returns
    -------
    list of ndarray of int
        The indices of each branch, by increasing mass.

    Raises
    ------
    InputError
        If the sequence is sorted by mass, so that its branches are interleaved.
    """
    rows = np.flatnonzero(is_compact(mass, radius))
    if len(rows) < 2:
        return []
    if mass[rows[0]] / radius[rows[0]] > mass[rows[-1]] / radius[rows[-1]]:
        rows = rows[::-1]
    _check_not_sorted_by_mass(mass[rows], radius[rows])
    rows = rows[_filter_mass_noise(mass[rows].astype(float))]
    stars, spans = np.zeros((len(rows), STAR_COLUMNS)), np.empty((len(rows), 8))
    # The row index substitutes for the central enthalpy, with linear interpolation.
    stars[:, H], stars[:, BREAK] = np.arange(len(rows)), 1
    stars[:, MASS], stars[:, RADIUS] = mass[rows], radius[rows]
    ends = spans[: find_spans(stars, spans), [LOW_H, HIGH_H]].round().astype(int)
    return [rows[low : high + 1] for low, high in ends]


def _check_not_sorted_by_mass(mass: FloatArray, radius: FloatArray) -> None:
    """Reject a sequence sorted by mass, whose interleaved branches make the radius oscillate."""
    jumps = np.diff(radius)
    jumps = jumps[abs(jumps) > _MIN_RADIUS_JUMP]
    if (np.diff(mass) >= 0).all() and np.count_nonzero(jumps[:-1] * jumps[1:] < 0) >= 4:
        raise InputError(
            "A curve's stars are sorted by mass, which mixes its branches, stable or not. "
            "List them in the order of their central density."
        )


@compiled
def _filter_mass_noise(mass: FloatArray) -> IntArray:
    """Return the indices that remain after removing small oscillations of the mass."""
    # Extrema within `SEPARATING_DIP` are another solver's noise, or rounding. So is the change in
    # radius next to a minimum, whose sign decides stability, so those stars are dropped too.
    indices = np.zeros(len(mass), np.int64)
    count, direction = 1, 1
    for i in range(1, len(mass)):
        last = indices[count - 1]
        change = direction * (mass[i] - mass[last])
        if change < -SEPARATING_DIP:
            direction = -direction
            while direction > 0 and mass[indices[count - 2]] - mass[last] <= SEPARATING_DIP:
                count -= 1
            indices[count - 1] = last
        elif change <= 0:
            continue
        indices[count] = i
        count += 1
    return indices[:count]

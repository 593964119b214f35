"""Test whether columns, in given units, are plausible for neutron-star matter."""

import numpy as np

from nsray.io.eos.formats import EOS_COLUMNS, EOS_KEYS
from nsray.io.text.headers import Column


@np.errstate(all="ignore")
def is_thermodynamically_consistent(columns: dict[str, Column], sample: np.ndarray) -> bool:
    """Test the first law, d ln n = dε/(ε + p).

    A column of c_s² can have the magnitude of n, but not this slope.

    Parameters
    ----------
    columns : dict[str, Column]
        The columns of ε, p and optionally n, with their units.
    sample : ndarray, shape (row_count, width)
        Rows of the table.

    Returns
    -------
    bool
        True if there is no n, or the accumulated residual in ln n stays below 0.05.
    """
    e, p, *n = _convert_sample(columns, sample)
    if not n:
        return True
    in_range = (e > 20) & (e < 3000)  # Tables are often inconsistent outside this range.
    if in_range.sum() > 2:
        e, p, n = e[in_range], p[in_range], [n[0][in_range]]
    slope = e / (e + p)
    residual = np.diff(np.log(n[0])) - np.diff(np.log(e)) * (slope[1:] + slope[:-1]) / 2
    return bool(np.abs(np.cumsum(residual)).max(initial=0) < 0.05)


@np.errstate(all="ignore")
def is_dense_matter(columns: dict[str, Column], sample: np.ndarray, units_stated: bool) -> bool:
    """Test whether ε, p and n have the magnitudes of neutron-star matter.

    The bounds are far wider than any published model needs.

    Parameters
    ----------
    columns : dict[str, Column]
        The columns of ε, p and optionally n, with their units.
    sample : ndarray, shape (row_count, width)
        Rows of the table.
    units_stated : bool
        Whether the user stated the units, which widens the bounds further.

    Returns
    -------
    bool
        True if the values are plausible.
    """
    energy, pressure, *number_density = _convert_sample(columns, sample)
    if len(energy) < 2:
        return False
    stiffness = pressure / energy
    saturation, core = np.minimum(np.searchsorted(energy, [150, 1000]), len(energy) - 1)
    if number_density and not 600 < energy[saturation] / number_density[0][saturation] < 1500:
        return False
    if units_stated:
        in_range = energy[0] < 1e4 and energy[-1] > 10
        return bool(in_range and stiffness[saturation] < 1 and stiffness[core] > 1e-4)
    # A table may extend far above stellar densities if it also has rows within them.
    is_bounded = energy[-1] < 1e6 or ((energy > 150) & (energy < 2000)).sum() > 2
    spans_a_core = energy[0] < 1500 and energy[-1] > 200 and is_bounded
    starts_soft = stiffness[: core + 1].min() < stiffness[core] and stiffness[saturation] < 0.3
    # Logarithms can have these magnitudes too, but their slope is Γ, which is acausal.
    slopes = (np.diff(pressure) / np.diff(energy))[stiffness[:-1] < 0.3]
    is_causal = (slopes > 1.1).sum() <= len(slopes) / 2
    return bool(spans_a_core and starts_soft and is_causal and 0.01 < stiffness[core] < 2)


def _convert_sample(columns: dict[str, Column], sample: np.ndarray) -> np.ndarray:
    """Return ε, p and any n of the valid rows, in MeV/fm³ and fm⁻³, sorted by ε."""
    values = np.array(
        [
            sample[:, columns[key].index] * EOS_COLUMNS[key].units[str(columns[key].unit)]
            for key in EOS_KEYS
            if key in columns
        ]
    )
    values = values[:, (values[::2] > 0).all(axis=0) & (values[1] >= 0)]
    return values[:, np.argsort(values[0])]

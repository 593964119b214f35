"""Matter below nuclear density: the crust, its join to a core, and the chiral EFT band."""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.matter.segments import ENERGY, POWER_LAW, PRESSURE
from nsray.units import SATURATION_DENSITY

# Seven power laws fitted to the table of Baym, Pethick and Sutherland (1971), up to n₀/2. The fit
# follows its pressure and its enthalpy, which sets the thickness of a crust.
CRUST = np.array(
    [
        (5.856e-09, 7.324e-15, POWER_LAW),
        (1.609e-06, 7.486e-11, POWER_LAW),
        (1.396e-04, 4.009e-08, POWER_LAW),
        (0.1942, 4.141e-04, POWER_LAW),
        (0.9133, 8.957e-04, POWER_LAW),
        (2.910, 3.034e-03, POWER_LAW),
        (19.75, 4.818e-02, POWER_LAW),
        (75.87, 0.4097, POWER_LAW),
    ]
)
IRON_MASS = 930.412  # MeV per baryon: the chemical potential at the surface
CHIRAL_KNOTS = 4
_SOFT_PRESSURE, _STIFF_PRESSURE = 1.676, 2.814  # MeV/fm³: the edges of the chiral band at n₀
STIFFNESS_LIMITS = (-0.7, 7.0)  # p(n₀) from 0.9 to 9.6 MeV/fm³


def compute_crust_pressure(energy_density: float) -> float:
    """Interpolate the pressure of the BPS crust.

    Parameters
    ----------
    energy_density : float
        Positive ε in MeV/fm³, clamped to the range of `CRUST`.

    Returns
    -------
    float
        p in MeV/fm³.
    """
    logs = np.log(CRUST[:, :2]).T
    return math.exp(np.interp(math.log(energy_density), logs[0], logs[1]))


@inlined
def _integrate_power_law(e: float, p: float, next_e: float, next_p: float) -> float:
    """Return the log-enthalpy increment along the power law between two points."""
    gamma = math.log(next_p / p) / math.log(next_e / e)
    return gamma / (gamma - 1) * math.log((1 + next_p / next_e) / (1 + p / e))


@compiled
def write_crust(e: float, p: float, chemical_potential: float, knots: FloatArray) -> int:
    """Write the knots of a crust that ends below the first point of a core.

    The thickness of a crust depends almost only on the chemical potential at its base (Zdunik,
    Fortin and Haensel 2017). If that is known, one bridging knot is fitted to it, so the radius is
    insensitive to the density at which the core table starts.

    Parameters
    ----------
    e, p : float
        ε and p of the first core point, in MeV/fm³.
    chemical_potential : float
        μ of that point in MeV, or NaN if unknown.
    knots : ndarray, shape (row_count, 3)
        Output, with at least ``len(CRUST) + 1`` rows.

    Returns
    -------
    int
        Number of knots written.
    """
    count, h = 1, 0.0
    # End the crust early enough for the bridge to reach the target enthalpy.
    max_crust_e = e / 4 if math.isnan(chemical_potential) else 5.0
    while (
        count < len(CRUST) and CRUST[count, ENERGY] < max_crust_e and CRUST[count, PRESSURE] < p / 4
    ):
        h += _integrate_power_law(
            CRUST[count - 1, 0], CRUST[count - 1, 1], CRUST[count, 0], CRUST[count, 1]
        )
        count += 1
    for k in range(count):
        knots[k, 0], knots[k, 1], knots[k, 2] = CRUST[k, 0], CRUST[k, 1], POWER_LAW
    if math.isnan(chemical_potential):
        return count
    last_e, last_p = knots[count - 1, ENERGY], knots[count - 1, PRESSURE]
    target_gain = math.log(chemical_potential / IRON_MASS) - h
    middle_e = math.sqrt(last_e * e)
    low, high = last_p * (p / last_p) ** 0.1, last_p * (p / last_p) ** 0.9
    for _ in range(16):
        middle_p = math.sqrt(low * high)
        if (
            _integrate_power_law(last_e, last_p, middle_e, middle_p)
            + _integrate_power_law(middle_e, middle_p, e, p)
            < target_gain
        ):
            low = middle_p
        else:
            high = middle_p
    knots[count, 0], knots[count, 1], knots[count, 2] = middle_e, middle_p, POWER_LAW
    return count + 1


def compute_chiral_stiffness(offset: FloatArray) -> FloatArray:
    """Convert an offset within the chiral EFT band to a stiffness.

    Parameters
    ----------
    offset : ndarray
        Distance of ln p(n₀) from the centre of the band, in half-widths.

    Returns
    -------
    ndarray
        Stiffness, clipped to `STIFFNESS_LIMITS`.
    """
    scale = math.sqrt(_SOFT_PRESSURE * _STIFF_PRESSURE) * (_STIFF_PRESSURE / _SOFT_PRESSURE) ** (
        offset.clip(-20, 20) / 2
    )
    return ((scale - _SOFT_PRESSURE) / (_STIFF_PRESSURE - _SOFT_PRESSURE)).clip(*STIFFNESS_LIMITS)


def compute_chiral_band(stiffness: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the knots of the chiral EFT band from 0.58 n₀ to 1.1 n₀.

    p = K (n/n₀)^Γ, fitted to the band of Hebeler, Lattimer, Pethick and Schwenk (2013). One
    polytrope bridges from the crust, and the first law gives ε.

    Parameters
    ----------
    stiffness : ndarray, shape (member_count,)
        0 at the soft edge and 1 at the stiff edge; other values extrapolate.

    Returns
    -------
    e, p : ndarray, shape (member_count, CHIRAL_KNOTS)
        ε and p in MeV/fm³.
    cs2 : ndarray, shape (member_count,)
        c_s² at the last knot.
    """
    scale = (_SOFT_PRESSURE + stiffness * (_STIFF_PRESSURE - _SOFT_PRESSURE))[:, None]
    gamma = (2.486 + stiffness.clip(0) * (2.571 - 2.486))[:, None]
    gamma += np.log(scale / _SOFT_PRESSURE).clip(max=0) / -math.log(0.58)  # Stay above the crust.
    x = np.geomspace(0.58, 1.1, CHIRAL_KNOTS)
    n, p = x * SATURATION_DENSITY, scale * np.exp(gamma * np.log(x))
    crust_n, (crust_e, crust_p, _) = 0.5 * SATURATION_DENSITY, CRUST[-1]
    # Along a polytrope ε/n gains Δ(p/n) / (Γ − 1). The bridge has Γ near 1, where that is 0/0.
    log_ratio = np.log(p[:, :1] / n[0] / (crust_p / crust_n))
    bridge = crust_p / crust_n * math.log(n[0] / crust_n) * np.expm1(log_ratio) / log_ratio
    e = n * (crust_e / crust_n + bridge + (p / n - p[:, :1] / n[0]) / (gamma - 1))
    return e, p, gamma[:, 0] * p[:, -1] / (e[:, -1] + p[:, -1])

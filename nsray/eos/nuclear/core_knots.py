"""Join the core of a nuclear model to a crust, and extend it to higher densities."""

import math

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.matter.crust import CRUST, IRON_MASS, write_crust
from nsray.eos.matter.segments import ENERGY, POWER_LAW, PRESSURE, SLOPE, compute_enthalpies
from nsray.units import ATOMIC_MASS_UNIT

MAX_CRUST_KNOTS = len(CRUST) + 1  # Including the bridging knot
MIN_CORE_PRESSURE = 0.05  # MeV/fm³. Uniform matter at lower pressure is replaced by the crust.
# Limits on the width of one parabola: in log-enthalpy (offset and slope), and in density
_MAX_ENTHALPY_STEP, _STEP_PER_ENTHALPY, _MAX_DENSITY_RATIO = 0.08, 0.25, 1.7


@inlined
def write_knot(knots: FloatArray, k: int, e: float, p: float, slope: float = POWER_LAW) -> int:
    """Write one knot.

    Parameters
    ----------
    knots : ndarray, shape (row_count, 3)
        Output.
    k : int
        Row index.
    e, p : float
        ε and p in MeV/fm³.
    slope : float, default POWER_LAW
        c_s² at the start of the following segment.

    Returns
    -------
    int
        The next row index.
    """
    knots[k, ENERGY], knots[k, PRESSURE], knots[k, SLOPE] = e, p, slope
    return k + 1


@compiled
def write_crust_and_core(
    n: FloatArray, e: FloatArray, p: FloatArray, knots: FloatArray
) -> tuple[int, float]:
    """Write the knots of a crust followed by those of a core.

    Parameters
    ----------
    n, e, p : ndarray, shape (core_count,)
        n in fm⁻³, and ε and p in MeV/fm³. With fewer than two points only the crust is written,
        which supports no star.
    knots : ndarray, shape (row_count, 3)
        Output.

    Returns
    -------
    count : int
        Number of knots written.
    rest_mass_ratio : float
        As in `EquationOfState`.
    """
    if len(n) < 2:
        for k in range(len(CRUST)):
            write_knot(knots, k, CRUST[k, ENERGY], CRUST[k, PRESSURE])
        return len(CRUST), ATOMIC_MASS_UNIT / IRON_MASS
    potential = (e[0] + p[0]) / n[0]
    first = write_crust(e[0], p[0], potential, knots)
    for row in range(len(n)):
        write_knot(knots, first + row, e[row], p[row])
    h = compute_enthalpies(knots[: first + 1])[0][-1]
    return first + len(n), ATOMIC_MASS_UNIT * math.exp(h) / potential


@compiled
def append_sound_speed_extension(
    knots: FloatArray, count: int, densities: FloatArray, cs2: FloatArray
) -> None:
    """Append knots along which c_s² is piecewise linear in the baryon density.

    With c_s² = d ln μ / d ln n = a + b n, μ ∝ n^a exp(b n) and p = ∫ μ c_s² dn. Each interval is
    approximated by a few parabolas with exact end points.

    Parameters
    ----------
    knots : ndarray, shape (row_count, 3)
        Modified in place. The extension stops if the array is full.
    count : int
        Number of knots already written.
    densities, cs2 : ndarray, shape (node_count,)
        n in fm⁻³ and c_s² at the nodes. The first node is the last existing knot.
    """
    n, e, p = densities[0], knots[count - 1, ENERGY], knots[count - 1, PRESSURE]
    mu, h = (e + p) / n, math.log((e + p) / (n * IRON_MASS))
    for node in range(1, len(densities)):
        end = densities[node]
        b = (cs2[node] - cs2[node - 1]) / (end - n)
        a = cs2[node - 1] - b * n
        while end - n > 1e-7 and count < len(knots):
            log_width = math.log(end / n)
            mean = a + b * (end - n) / log_width
            step_density = max(
                mean / (_MAX_ENTHALPY_STEP + _STEP_PER_ENTHALPY * h),
                1 / math.log(_MAX_DENSITY_RATIO),
            )
            step = log_width / math.ceil(log_width * step_density)
            integral = 0.0
            for abscissa, weight in ((0.5 - 0.15**0.5, 5), (0.5, 8), (0.5 + 0.15**0.5, 5)):
                gauss_n = n * math.exp(abscissa * step)
                integral += (
                    weight
                    * gauss_n
                    * (a + b * gauss_n)
                    * math.exp(a * abscissa * step + b * (gauss_n - n))
                )
            next_n, next_p = n * math.exp(step), p + max(mu * integral * step / 18, 0.0)
            gain = a * step + b * (next_n - n)
            mu, h = mu * math.exp(gain), h + gain
            next_e = mu * next_n - next_p
            chord = min((next_p - p) / (next_e - e), 1.0)
            margin = min(chord, 1 - chord)
            knots[count - 1, SLOPE] = chord - min(max(0.5 * b * (next_n - n), -margin), margin)
            n, e, p = next_n, next_e, next_p
            count = write_knot(knots, count, e, p, 0.0)

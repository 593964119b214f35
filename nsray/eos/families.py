"""Families of equations of state in closed form: sound speeds, hybrids and polytropes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import EquationOfState
from nsray.eos.matter.crust import CHIRAL_KNOTS, CRUST, compute_chiral_band
from nsray.eos.matter.segments import ENERGY, POWER_LAW, PRESSURE, evaluate_ensemble
from nsray.eos.matter.table_cleaning import clean_table
from nsray.eos.table_conversion import build_eos
from nsray.errors import InputError
from nsray.units import ATOMIC_MASS_UNIT, GRAMS_PER_CM3, SATURATION_ENERGY_DENSITY

# MeV/fm³. The families end here, far above the central density of any stable star.
MAX_ENERGY_DENSITY = 90 * SATURATION_ENERGY_DENSITY


def build_sound_speed_knots(
    stiffness: FloatArray, ends: Sequence[float], cs2: FloatArray, constant_count: int
) -> FloatArray:
    """Build the knots of the crust, the chiral band and a piecewise linear c_s²(ε).

    Parameters
    ----------
    stiffness : ndarray, shape (member_count,)
        Position in the chiral band, from soft (0) to stiff (1).
    ends : sequence of float
        Energy density at the end of each segment, in MeV/fm³.
    cs2 : ndarray, shape (member_count, len(ends))
        c_s² at the end of each segment.
    constant_count : int
        Number of leading segments with constant c_s². The others are linear from the previous
        value.

    Returns
    -------
    ndarray, shape (member_count, knot_count, 3)
        The knots.
    """
    band_end = len(CRUST) + CHIRAL_KNOTS - 1
    knots = np.empty((len(stiffness), band_end + 1 + len(ends), 3))
    knots[:, : len(CRUST)] = CRUST
    e, p, slope = knots.transpose(2, 0, 1)
    band = slice(len(CRUST), band_end + 1)
    e[:, band], p[:, band], chiral_cs2 = compute_chiral_band(stiffness)
    slope[:, band] = POWER_LAW
    e[:, band_end + 1 :] = ends
    slope[:, band_end], slope[:, band_end + 1 :] = chiral_cs2, cs2
    slope[:, band_end : band_end + constant_count] = cs2[:, :constant_count]
    pressure_increments = 0.5 * (slope[:, band_end:-1] + cs2) * np.diff(e[:, band_end:])
    p[:, band_end + 1 :] = p[:, band_end, None] + pressure_increments.cumsum(axis=1)
    return knots


def build_hybrid_knots(
    hadronic: FloatArray,
    density: FloatArray,
    jump: FloatArray,
    cs2: FloatArray,
    inner_cs2: FloatArray,
) -> FloatArray:
    """Add a first-order phase transition (Maxwell construction) and a core to each member.

    Parameters
    ----------
    hadronic : ndarray, shape (member_count, knot_count, 3)
        Knots of the hadronic phase. A member that ends below its transition is unchanged.
    density, jump : ndarray, shape (member_count,)
        ε at the onset of the transition, and its discontinuity Δε, in MeV/fm³.
    cs2, inner_cs2 : ndarray, shape (member_count,)
        c_s² at ε + Δε and at three times that density; linear between them and constant above.

    Returns
    -------
    ndarray, shape (member_count, knot_count + 4, 3)
        The hybrid knots, padded with NaN.
    """
    pressure = evaluate_ensemble(hadronic, np.ascontiguousarray(density[:, None]), PRESSURE)[:, 0]
    core_density = density + np.maximum(jump, 1e-9 * density)
    end = np.maximum(MAX_ENERGY_DENSITY, 8 * core_density)
    inner_pressure = pressure + (cs2 + inner_cs2) * core_density
    core_knots = np.array(
        [
            (density, pressure, np.zeros_like(cs2)),
            (core_density, pressure, cs2),
            (3 * core_density, inner_pressure, inner_cs2),
            (end, inner_pressure + inner_cs2 * (end - 3 * core_density), inner_cs2),
        ]
    ).transpose(2, 0, 1)
    knots = np.full((len(hadronic), hadronic.shape[1] + 4, 3), np.nan)
    is_hadronic = ~(hadronic[:, :, ENERGY] >= density[:, None] * (1 - 1e-12))
    np.copyto(knots[:, :-4], hadronic, where=is_hadronic[:, :, None])
    members = np.flatnonzero(~np.isnan(pressure))[:, None]
    knots[members, is_hadronic.argmin(axis=1)[members] + np.arange(4)] = core_knots[members[:, 0]]
    return knots


def hybrid_eos(
    hadronic: EquationOfState, transition_density: float, jump: float, core_cs2: float = 1.0
) -> EquationOfState:
    """Add a first-order phase transition to a core of constant sound speed.

    Above the transition, p = p_t + c_s² (ε − ε_t − Δε) (Alford, Han and Prakash 2013).

    Parameters
    ----------
    hadronic : EquationOfState
        The low-density phase.
    transition_density : float
        ε_t in MeV/fm³: above 50, and within the range of `hadronic`.
    jump : float
        Δε in MeV/fm³, from 0 to 13,500.
    core_cs2 : float, default 1
        c_s² of the core, above 0 and at most 1.

    Returns
    -------
    EquationOfState
        The hybrid equation of state.

    Raises
    ------
    InputError
        If a parameter is out of range.
    """
    min_density, max_density = max(hadronic.knots[0, ENERGY], 50.0), hadronic.max_energy_density
    if not min_density < transition_density < max_density:
        raise InputError(
            f"The transition density must lie between {min_density:g} and {max_density:g} MeV/fm³, "
            f"not at {transition_density}."
        )
    if not 0 <= jump <= MAX_ENERGY_DENSITY:
        raise InputError(f"The jump must be from 0 to {MAX_ENERGY_DENSITY:g} MeV/fm³, not {jump}.")
    if not 0 < core_cs2 <= 1:
        raise InputError(f"The core's c_s² must be above 0 and at most 1, not {core_cs2}.")
    values = np.array([[transition_density], [jump], [core_cs2], [core_cs2]], dtype=float)
    knots = build_hybrid_knots(hadronic.knots[None], *values)[0]
    return replace(
        hadronic, knots=knots[~np.isnan(knots[:, ENERGY])], name=f"{hadronic.name} hybrid"
    )


def piecewise_polytrope(
    pressure: float,
    gammas: Sequence[float],
    dividing_densities: Sequence[float] = (10**14.7 / GRAMS_PER_CM3, 10**15 / GRAMS_PER_CM3),
    name: str = "piecewise polytrope",
) -> EquationOfState:
    """Build a piecewise polytrope, p ∝ ρ^Γ between dividing rest-mass densities ρ.

    As in Read, Lackey, Owen and Friedman (2009), the first piece extends down to its intersection
    with the crust.

    Parameters
    ----------
    pressure : float
        Pressure at the first dividing density, in MeV/fm³.
    gammas : sequence of float
        Adiabatic indices from 0 to 10; one more than there are dividing densities.
    dividing_densities : sequence of float, optional
        Increasing ρ between 100 and 4500 MeV/fm³. By default 10^14.7 and 10^15 g/cm³, as in that
        paper.
    name : str, default "piecewise polytrope"
        Label for messages and reports.

    Returns
    -------
    EquationOfState
        The tabulated polytrope, with its crust.

    Raises
    ------
    InputError
        If a parameter is out of range, or the first piece does not intersect the crust.
    """
    edges = np.log(np.maximum([*dividing_densities, MAX_ENERGY_DENSITY / 3], 1e-300))
    if len(gammas) != len(edges) or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError(
            f"There must be one more Γ than dividing densities, which must rise to below 4500 "
            f"MeV/fm³; got gammas={gammas} and dividing_densities={dividing_densities}."
        )
    if not (pressure > 0 and edges[0] > np.log(100) and all(0 <= g <= 10 for g in gammas)):
        raise InputError(
            f"pressure must be positive, dividing_densities above 100 MeV/fm³ and gammas from 0 "
            f"to 10; got {pressure}, {dividing_densities} and {gammas}."
        )
    log_rho = np.union1d(np.arange(np.log(CRUST[0, 0]), edges[-1], 0.005), edges)
    log_rho = log_rho[np.append(np.diff(log_rho) > 1e-6, True)]
    edge_log_p = np.log(pressure) + np.append(0, np.cumsum(gammas[1:] * np.diff(edges)))
    log_p = np.interp(log_rho, edges, edge_log_p) + gammas[0] * np.minimum(log_rho - edges[0], 0)
    crust_e, crust_p = np.log(CRUST[:, :2]).T
    crust = np.interp(log_rho, crust_e, crust_p) + 1.55 * np.maximum(log_rho - crust_e[-1], 0)
    softer = np.flatnonzero((log_p < crust) & (log_rho <= edges[0]))
    if not softer.size or log_rho[softer[-1]] == edges[0]:
        raise InputError(
            f"The first polytrope, with Γ = {gammas[0]} and pressure={pressure} MeV/fm³, "
            "does not intersect the crust."
        )
    log_p[: softer[-1] + 1] = crust[: softer[-1] + 1]
    rho, p = np.exp(log_rho), np.exp(log_p)
    # The first law, d(ε/ρ) = (p/ρ) d ln ρ, with the logarithmic mean that is exact on a polytrope.
    log_ratio_steps = np.diff(log_p - log_rho)
    mean = (p / rho)[:-1] * np.expm1(log_ratio_steps + 1e-300) / (log_ratio_steps + 1e-300)
    e = rho * (1 + np.append(0, np.cumsum(mean * np.diff(log_rho))))
    in_range = p < 5 * e  # Far beyond this limit the EOS is strongly acausal.
    table = clean_table(name, np.array([e, p, rho / ATOMIC_MASS_UNIT])[:, in_range])
    if table.defect:
        raise InputError(table.defect.message)
    return build_eos(table, crust=None)

"""Encode an EOS, or its stars, in the file formats of other codes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nsray import units
from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import EquationOfState
from nsray.stellar.branches import Branches

# The largest steps between rows: in ln ε, and in ln p of the core and of the outer crust.
_ENERGY_STEP, _CORE_STEP, _CRUST_STEP = 0.02, 0.04, 0.15
_OUTER_CRUST_PRESSURE = 1e-3  # MeV/fm³
# In ln p across a transition. Readers interpolate in p, and LALSuite's integrator can step over
# a rise of 1e-4, which moves Λ by up to 40%. One of 1e-3 moves a twin's radius by 20 m.
_MIN_TRANSITION_STEP = 3e-4
_SURFACE_PRESSURE = 1e-9  # MeV/fm³; replaces zero at the surface of a self-bound star


class EosRows(NamedTuple):
    """A tabulated EOS whose three columns increase strictly.

    Attributes
    ----------
    density : ndarray, shape (row_count,)
        Baryon density in fm⁻³.
    energy_density, pressure : ndarray, shape (row_count,)
        In MeV/fm³.
    """

    density: FloatArray
    energy_density: FloatArray
    pressure: FloatArray


def tabulate(eos: EquationOfState) -> EosRows:
    """Tabulate an EOS densely enough for any interpolation, with a row at every knot.

    Parameters
    ----------
    eos : EquationOfState
        The EOS.

    Returns
    -------
    EosRows
        The rows. Across a phase transition the pressure is given a small positive slope.
    """
    knots, knot_pressures = eos.knots[:, 0], eos.knots[:, 1]
    fine_grid = np.unique([*knots, *np.geomspace(knots[:-1], knots[1:], 40, endpoint=False).flat])
    fine_grid = fine_grid[fine_grid <= knots[-1]]
    if knot_pressures[0] == 0:
        fine_grid = np.union1d(fine_grid, knots[0] * (1 + np.geomspace(1e-9, 1e-2, 40)))
    p = np.maximum(eos.pressure_at(fine_grid), _SURFACE_PRESSURE * (knot_pressures[0] == 0))
    in_core, log_pressure_steps = p[1:] > _OUTER_CRUST_PRESSURE, np.diff(np.log(p))
    energy_steps = in_core * np.diff(np.log(fine_grid)) / _ENERGY_STEP
    steps = np.maximum(
        log_pressure_steps / np.where(in_core, _CORE_STEP, _CRUST_STEP), energy_steps
    )
    cumulative_steps = np.append(0, np.cumsum(steps + 1e-9))
    at_knots = np.interp(knots, fine_grid, cumulative_steps)
    counts = np.ceil(np.diff(at_knots)).astype(int)
    positions = np.concatenate(
        [np.linspace(at_knots[k], at_knots[k + 1], n + 1)[1:-1] for k, n in enumerate(counts)]
    )
    e = np.union1d(knots, np.exp(np.interp(positions, cumulative_steps, np.log(fine_grid))))
    e = e[np.append(True, np.diff(np.log(e)) > 1e-10)]
    ramp = _MIN_TRANSITION_STEP * np.interp(np.log(e), np.log(knots), np.arange(len(knots)))
    log_pressures = np.log(np.maximum(eos.pressure_at(e), p[0]))
    return EosRows(eos.density_at(e), e, np.exp(np.maximum.accumulate(log_pressures - ramp) + ramp))


def _encode_table(columns: Sequence[np.ndarray], row_format: str, header: str = "") -> bytes:
    table = np.column_stack(columns)
    return (header + f"{row_format}\n" * len(table) % tuple(table.ravel().tolist())).encode()


def _encode_lal(eos: EquationOfState) -> dict[str, bytes]:
    _, e, p = tabulate(eos)
    return {".dat": _encode_table([p * units.PER_M2, e * units.PER_M2], "%.12e\t%.12e")}


def _encode_lwp(eos: EquationOfState) -> dict[str, bytes]:
    n, e, p = tabulate(eos)
    columns = units.GRAMS_PER_CM3 * np.array([n * units.ATOMIC_MASS_UNIT, p, e])
    header = "baryon_density,pressurec2,energy_densityc2\n"
    return {".csv": _encode_table([*columns], "%.12e,%.12e,%.12e", header)}


def _encode_compose(eos: EquationOfState) -> dict[str, bytes]:
    """Encode Q1 to Q7 of cold matter. The composition is unknown, so μ_q (Q4) is zero."""
    n, e, p = tabulate(eos)
    potential, energy = (e + p) / (n * units.NEUTRON_MASS) - 1, e / (n * units.NEUTRON_MASS) - 1
    columns = [1.0 + np.arange(len(n)), p / n, potential, energy, energy]
    row_format = "1 %d 1 %.12e 0.0 %.12e 0.0 0.0 %.12e %.12e 0"
    return {
        "/eos.thermo": _encode_table(
            columns, row_format, f"{units.NEUTRON_MASS} {units.PROTON_MASS} 1\n"
        ),
        "/eos.nb": _encode_table([n], "%.12e", f"1\n{len(n)}\n"),
        "/eos.t": b"1\n1\n0.0\n",
        "/eos.yq": b"1\n1\n0.0\n",
    }


def encode_stable_stars(curve: Branches) -> bytes:
    """Encode the stable stars of one curve as text, by increasing central density.

    Parameters
    ----------
    curve : Branches
        The stable branches.

    Returns
    -------
    bytes
        Rows of R in km, M in M☉ and Λ, without a header.
    """
    columns = curve.radius, curve.mass, curve.tidal_deformability
    return _encode_table([column.ravel() for column in columns], "%.8e %.8e %.8e")


# The encoder of each format. It returns file contents by path suffix.
TABLE_WRITERS: dict[str, Callable[[EquationOfState], dict[str, bytes]]] = {
    "lal": _encode_lal,
    "compose": _encode_compose,
    "lwp": _encode_lwp,
}

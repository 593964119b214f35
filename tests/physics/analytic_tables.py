"""Three equations of state in closed form, as tables of (ε, p) in MeV/fm³."""

import numpy as np


def tabulate_polytrope(rows=2000, max_pressure=6000.0):
    x = np.geomspace(1e-5, (max_pressure / 6.494658) ** 0.5, rows)
    p = 6.494658 * x**2
    return 150 * x + p, p


def tabulate_twin_eos(rows=1000, rise=0.0):
    """A polytrope up to p = 60, a jump of 350 across which p rises by `rise`, then c_s² = 1."""
    p, core = np.geomspace(3e-12, 60, rows), np.geomspace(60 + rise, 4000, rows)
    e = 150 * (p / 3) ** (1 / 3) + p / 2
    return np.append(e, e[-1] + 350 + core - 60), np.append(p, core)


def tabulate_self_bound_eos():
    e = np.linspace(150, 3000, 50)
    return e, e - 150

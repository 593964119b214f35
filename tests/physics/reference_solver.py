"""An independent integrator: SciPy's DOP853 on the textbook equations.

It shares no code with the solver, and sees an equation of state only as segments of p(ε).
"""

import math
from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, minimize_scalar

PER_KM2, SOLAR_MASS_KM = 1.3238333e-6, 1.476625


def extract_segments(eos):
    """(low ε, high ε, ε → (p, c_s²)) for each segment of an equation of state."""
    segments = []
    for (e0, p0, s0), (e1, p1, _) in pairwise(eos.knots.tolist()):
        if s0 < 0:
            g = math.log(p1 / p0) / math.log(e1 / e0)

            def evaluate(e, e0=e0, p0=p0, g=g):
                return p0 * (e / e0) ** g, g * p0 / e0 * (e / e0) ** (g - 1)
        else:
            curvature = 2 * (p1 - p0 - s0 * (e1 - e0)) / (e1 - e0) ** 2

            def evaluate(e, e0=e0, p0=p0, s0=s0, curvature=curvature):
                return p0 + (e - e0) * (s0 + curvature * (e - e0) / 2), s0 + curvature * (e - e0)

        segments.append((e0 * 1e-6 if not segments and p0 else e0, e1, evaluate))
    return segments


def integrate_star(segments, central_pressure):
    """M, R, Λ, the baryon mass and I, by integrating in ln ε, segment by segment.

    I comes from Hartle's linear equation for ω̄, as (r⁴ j ω̄′)′ = −4 r³ j′ ω̄ with j = e^(−ν/2) √a.
    """
    inside = [segment for segment in segments if segment[2](segment[0])[0] < central_pressure]
    low, high, evaluate = inside[-1]
    centre = brentq(lambda e: evaluate(e)[0] - central_pressure, low, high * (1 + 1e-9), rtol=1e-14)
    start = centre - 1e-7 * (centre - low)
    e, p = PER_KM2 * centre, PER_KM2 * central_pressure
    drop = PER_KM2 * (centre - start) * evaluate(centre)[1]
    r = math.sqrt(drop / (2 * math.pi * (e + p) * (e / 3 + p)))
    state = [r, 4 / 3 * math.pi * r**3 * e, 2.0, 0.0, 0.0, 1.0, 0.0]
    for low, high, evaluate in reversed(inside):

        def compute_rates(log_e, state, evaluate=evaluate):
            r, m, y, depth, _, omega, flux = state
            p, cs2 = evaluate(math.exp(log_e))
            e, p = PER_KM2 * math.exp(log_e), PER_KM2 * p
            active_mass, a = m + 4 * math.pi * r**3 * p, 1 - 2 * m / r
            per_cs2 = -e * r * r * a / ((e + p) * active_mass)
            dr = per_cs2 * cs2
            q = (4 * math.pi * r * r * (5 * e + 9 * p) - 6) / a - 4 * (active_mass / (r * a)) ** 2
            dy = -(y * y + y * (1 + 4 * math.pi * r * r * (p - e)) / a + q) * dr / r
            dy -= 4 * math.pi * r * (e + p) / a * per_cs2
            shell = 4 * math.pi * r * r * dr
            rest = shell * (e + p) * math.exp(depth) / math.sqrt(a)
            j = math.exp(-depth) * math.sqrt(a)
            drag = 4 * shell * r * r * (e + p) * j / a * omega
            return dr, shell * e, dy, -e * cs2 / (e + p), rest, flux / (r**4 * j) * dr, drag

        span = math.log(min(high, start)), math.log(low)
        atol = [1e-12, 1e-20, 1e-10, 1e-13, 1e-14, 1e-10, 1e-14]
        state = solve_ivp(compute_rates, span, state, "DOP853", rtol=1e-10, atol=atol).y[:, -1]
    r, m, y, depth, rest, omega, flux = state
    spin = flux / (6 * math.exp(-depth) * math.sqrt(1 - 2 * m / r))
    inertia = 1.34659e-2 * spin / (omega + 2 * spin / r**3)
    y -= 4 * math.pi * r**3 * PER_KM2 * low / m
    c = m / r
    b = 2 + 2 * c * (y - 1) - y
    d = 2 * c * (6 - 3 * y + 3 * c * (5 * y - 8))
    d += 4 * c**3 * (13 - 11 * y + c * (3 * y - 2) + 2 * c * c * (1 + y))
    d += 3 * (1 - 2 * c) ** 2 * b * math.log1p(-2 * c)
    tidal = 16 / 15 * (1 - 2 * c) ** 2 * b / d
    return np.array([m / SOLAR_MASS_KM, r, tidal, rest * math.exp(-depth) / SOLAR_MASS_KM, inertia])


def find_max_mass(segments, initial_pressure):
    """The largest mass within 10% of the central pressure `initial_pressure`."""
    search = minimize_scalar(
        lambda x: -integrate_star(segments, initial_pressure * x)[0],
        bounds=(0.9, 1.1),
        options={"xatol": 1e-4},
    )
    return max(-search.fun, integrate_star(segments, initial_pressure)[0])

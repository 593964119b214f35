"""Detection of first-order phase transitions in solved curves of any family."""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled
from nsray.eos.matter.segments import (
    ENERGY,
    POWER_LAW,
    PRESSURE,
    SLOPE,
    compute_enthalpies,
    count_knots,
)
from nsray.stellar.kernels.sequence import CURVE, FIRST, HIGH_H, MASS, STOP, H

_MIN_ONSET_DENSITY = 100.0  # MeV/fm³. A jump below it belongs to the crust.
_MIN_RELATIVE_JUMP = 0.01  # In Δε/ε
# A segment with a lower c_s² is a transition. In a table, p often still increases slightly across
# one.
_MAX_JUMP_CS2, _MAX_TABLE_JUMP_CS2 = 1e-4, 0.015


@compiled
def find_first_jumps(ensemble: FloatArray, stars: FloatArray, spans: FloatArray) -> FloatArray:
    """Find the first density discontinuity above the crust that a stable star reaches.

    Parameters
    ----------
    ensemble : ndarray, shape (member_count, knot_count, 3)
        The knots of each equation of state.
    stars, spans : ndarray
        The solver's tables; see `nsray.stellar.kernels.sequence`.

    Returns
    -------
    ndarray, shape (3, member_count)
        The fields of `Transitions`, in order.
    """
    result = np.full((3, len(ensemble)), np.nan)
    for row, span in enumerate(spans):
        if row < len(spans) - 1 and spans[row + 1, CURVE] == span[CURVE]:
            continue  # Only the last span of a curve gives its maximum central enthalpy.
        member = int(span[CURVE])
        knots = ensemble[member]
        for k in range(count_knots(knots) - 1):
            e, jump = knots[k, ENERGY], knots[k + 1, ENERGY] - knots[k, ENERGY]
            max_cs2 = (
                _MAX_TABLE_JUMP_CS2 if knots[k, SLOPE] == POWER_LAW and e > 170 else _MAX_JUMP_CS2
            )
            is_flat = knots[k + 1, PRESSURE] - knots[k, PRESSURE] < max_cs2 * jump
            if is_flat and e > _MIN_ONSET_DENSITY and jump > _MIN_RELATIVE_JUMP * e:
                h = compute_enthalpies(knots[: k + 1])[0][-1]
                if h <= span[HIGH_H] * (1 + 1e-6):
                    star = int(span[FIRST])  # A discontinuity has its own node, and thus a star.
                    while star < span[STOP] - 1 and stars[star, H] < h * (1 - 1e-6):
                        star += 1
                    mass = 0.0 if math.isnan(stars[star, MASS]) else stars[star, MASS]
                    result[0, member], result[1, member], result[2, member] = e, jump, mass
                break
    return result

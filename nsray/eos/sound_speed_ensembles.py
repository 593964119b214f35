"""Sound-speed ensembles for user-defined priors."""

import numpy as np
from numpy.typing import ArrayLike

from nsray.eos.equation_of_state import Ensemble
from nsray.eos.families import MAX_ENERGY_DENSITY, build_sound_speed_knots
from nsray.eos.matter.crust import STIFFNESS_LIMITS
from nsray.errors import InputError

_MIN_NODE_DENSITY = 180.0  # MeV/fm³: above the end of the stiffest chiral band


def sound_speed_ensemble(
    energy_density: ArrayLike, cs2: ArrayLike, stiffness: ArrayLike = 0.5
) -> Ensemble:
    """Build equations of state from squared sound speeds at fixed energy densities.

    Each has a crust, the chiral EFT band up to 1.1 n₀, then c_s² linear in ε between the nodes and
    constant beyond the last.

    Parameters
    ----------
    energy_density : array_like, shape (node_count,)
        Increasing nodes, from 180 to below 13,500 MeV/fm³.
    cs2 : array_like, shape (member_count, node_count)
        c_s² at the nodes, from 0 to 1.
    stiffness : float or array_like of shape (member_count,), default 0.5
        Position in the chiral band: 0 is its soft edge and 1 its stiff edge. From −0.7 to 7.

    Returns
    -------
    Ensemble
        One member for each row of `cs2`.

    Raises
    ------
    InputError
        If a shape or a value is invalid.
    """
    nodes, node_cs2 = np.asarray(energy_density, dtype=float), np.asarray(cs2, dtype=float)
    if nodes.ndim != 1 or not nodes.size or node_cs2.ndim != 2 or node_cs2.shape[1] != len(nodes):
        raise InputError(
            f"cs2 must have a row for each member and a column for each energy density, but cs2 "
            f"has shape {node_cs2.shape} and energy_density has shape {nodes.shape}."
        )
    if not (nodes[0] >= _MIN_NODE_DENSITY and (np.diff([*nodes, MAX_ENERGY_DENSITY]) > 0).all()):
        raise InputError(
            f"energy_density must rise from at least {_MIN_NODE_DENSITY:g} to below "
            f"{MAX_ENERGY_DENSITY:g} MeV/fm³, not {nodes}."
        )
    if np.shape(stiffness) not in ((), (len(node_cs2),)):
        raise InputError(
            f"stiffness must be one value, or one for each of the {len(node_cs2)} members, "
            f"not of shape {np.shape(stiffness)}."
        )
    member_stiffness = np.full(len(node_cs2), stiffness, dtype=float)
    for name, values, (low, high) in (
        ("cs2", node_cs2, (0, 1)),
        ("stiffness", member_stiffness, STIFFNESS_LIMITS),
    ):
        if (invalid := ~((low <= values) & (values <= high))).any():
            raise InputError(f"{name} must be from {low:g} to {high:g}, not {values[invalid][0]}.")
    node_cs2 = np.column_stack([node_cs2, node_cs2[:, -1]])
    return Ensemble(
        build_sound_speed_knots(member_stiffness, [*nodes, MAX_ENERGY_DENSITY], node_cs2, 0)
    )

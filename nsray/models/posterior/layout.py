"""The layout of the posterior network's output. Saved models depend on this order."""

import numpy as np

MASSES = np.array([*np.arange(10, 23) / 10, 2.4, 2.6])  # M☉
DENSITIES = np.array([0.12, 0.17, 0.24, 0.34, 0.48, 0.7, 1.05, 1.6])  # Baryon densities, fm⁻³
ENERGY_DENSITIES = np.array([160.0, 210, 270, 350, 450, 600, 800, 1200, 2000])  # MeV/fm³
# The quantities in output order, each with its grid
QUANTITIES = {
    "radius": MASSES,
    "tidal_deformability": np.array([1.4]),
    "max_mass": np.zeros(1),
    "pressure_at_density": DENSITIES,
    "sound_speed_squared": ENERGY_DENSITIES,
    "central_density": np.zeros(1),  # This and the next refer to the densest stable star.
    "central_energy_density": np.zeros(1),
}
LOGARITHMIC = (
    "tidal_deformability",
    "pressure_at_density",
    "central_density",
    "central_energy_density",
)
_OFFSETS = np.cumsum([0, *map(len, QUANTITIES.values())]).tolist()
ROWS = dict(zip(QUANTITIES, map(slice, _OFFSETS, _OFFSETS[1:], strict=False), strict=False))
QUANTITY_COUNT = _OFFSETS[-1]

# The row of each quantity that the copula correlates
JOINT_ROWS = {
    "radius_1_4": MASSES.tolist().index(1.4),
    "radius_2_0": MASSES.tolist().index(2.0),
    "tidal_deformability_1_4": ROWS["tidal_deformability"].start,
    "max_mass": ROWS["max_mass"].start,
}
HYPOTHESES = ("smooth", "kinked", "twins")
# Quantiles are predicted at these standard normal deviates.
_POSITIVE_DEVIATES = np.array([0.33, 0.66, 0.9945, 1.32, 1.6449, 1.96, 2.4, 3.2])
DEVIATES = np.array([*-_POSITIVE_DEVIATES[::-1], 0, *_POSITIVE_DEVIATES])
# Out-of-distribution (OOD) statistics, each limited to its range over the training sets
OOD_STATISTICS = ("smallest radius", "largest radius", "compactness", "rise", "scatter")

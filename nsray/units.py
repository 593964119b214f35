"""Conversion constants. nsray's own units are M☉, km, MeV/fm³ and fm⁻³."""

import math

# 1 MeV/fm³ in other units.
GRAMS_PER_CM3 = 1.78266192e12
DYNES_PER_CM2 = 1.602176634e33
PER_KM2 = 1.3238333e-6
PER_M2 = PER_KM2 * 1e-6

SOLAR_MASS_KM = 1.476625
INERTIA_UNIT = 0.0198841  # One M☉ km², in 1e45 g cm²
HBAR_C = 197.3269804  # MeV fm
ATOMIC_MASS_UNIT = 931.49410  # MeV; the rest mass per baryon in the baryon mass of a star
NEUTRON_MASS, PROTON_MASS = 939.56542, 938.27209  # MeV
SATURATION_DENSITY = 0.16  # fm⁻³
SATURATION_ENERGY_DENSITY = 150.0  # MeV/fm³

# The structure equations take densities and pressures times 4πG/c⁴, in km⁻².
GRAVITY = 4 * math.pi * PER_KM2

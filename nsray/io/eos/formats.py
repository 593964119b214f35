"""The column names, units and headerless formats of EOS tables."""

from nsray import units
from nsray.io.text.headers import ColumnSpec

MAX_BYTES = 100_000_000

_GRAM_PER_CM3 = 1 / units.GRAMS_PER_CM3
_DYNE_PER_CM2 = 1 / units.DYNES_PER_CM2
_PER_KM2 = 1 / units.PER_KM2

# Factors to MeV/fm³. With c = 1, each unit applies to both ε and p.
_DENSITY_UNITS = {
    "MeV/fm^3": 1.0,
    "GeV/fm^3": 1e3,
    "fm^-4": units.HBAR_C,
    "MeV^4": units.HBAR_C**-3,
    "g/cm^3": _GRAM_PER_CM3,
    "g/cc": _GRAM_PER_CM3,
    "kg/m^3": _GRAM_PER_CM3 / 1e3,
    "dyn/cm^2": _DYNE_PER_CM2,
    "dyne/cm^2": _DYNE_PER_CM2,
    "dynes/cm^2": _DYNE_PER_CM2,
    "erg/cm^3": _DYNE_PER_CM2,
    "Pa": 10 * _DYNE_PER_CM2,
    "J/m^3": 10 * _DYNE_PER_CM2,
    "km^-2": _PER_KM2,
    "m^-2": 1 / units.PER_M2,
    "cm^-2": 1e10 * _PER_KM2,
    "Msun^-2": _PER_KM2 / units.SOLAR_MASS_KM**2,  # G = c = M☉ = 1
}
# Factors to fm⁻³.
_NUMBER_UNITS = {
    "fm^-3": 1.0,
    "n0": units.SATURATION_DENSITY,
    "cm^-3": 1e-39,
    "m^-3": 1e-45,
    "g/cm^3": _GRAM_PER_CM3 / units.ATOMIC_MASS_UNIT,
}
# Tried if no unit is stated. n0 is excluded, or ε in fm⁻⁴ would be accepted as n.
DEFAULT_NUMBER_UNITS = [unit for unit in _NUMBER_UNITS if unit != "n0"]
# Factors to c² of a specific energy in c², erg/g, J/kg and MeV per baryon.
SPECIFIC_ENERGY_UNITS = (1.0, 1 / 8.98755179e20, 1 / 8.98755179e16, 1 / units.ATOMIC_MASS_UNIT)

EOS_KEYS = ("energy_density", "pressure", "number_density")
EOS_COLUMNS = {
    "energy_density": ColumnSpec(
        "energy_density energy_densityc2 total_energy_density mass_energy_density energy "
        "edens eden ed e e_v eps epsilon varepsilon ε",
        _DENSITY_UNITS,
    ),
    "pressure": ColumnSpec("pressure pressurec2 press pres pr p", _DENSITY_UNITS),
    "number_density": ColumnSpec(
        "number_density baryon_density baryon_number_density rest_mass_density n nb rho_b ρ_b",
        _NUMBER_UNITS,
    ),
    # These name either ε/c² or n; the unit or the other columns determine which.
    "rho": ColumnSpec("rho ρ density mass_density", _DENSITY_UNITS | _NUMBER_UNITS),
}
EOS_COLUMNS |= {
    f"log10_{key}": ColumnSpec(
        " ".join(f"log10_{name} lg_{name}" for name in quantity.names.split()), quantity.units
    )
    for key, quantity in EOS_COLUMNS.items()
} | {
    "specific_energy": ColumnSpec("specific_energy specific_internal_energy internal_energy e_int")
}

# The units of (ε, p) that tables use together, under the names that `units=` takes.
UNIT_SYSTEMS = {
    "MeV/fm3": ("MeV/fm^3", "MeV/fm^3"),
    "GeV/fm3": ("GeV/fm^3", "GeV/fm^3"),
    "fm^-4": ("fm^-4", "fm^-4"),
    "MeV^4": ("MeV^4", "MeV^4"),
    "cgs": ("g/cm^3", "dyn/cm^2"),
    "g/cm3": ("g/cm^3", "g/cm^3"),
    "erg/cm3": ("erg/cm^3", "dyn/cm^2"),
    "SI": ("kg/m^3", "Pa"),
    "J/m3": ("J/m^3", "Pa"),
    "km^-2": ("km^-2", "km^-2"),
    "m^-2": ("m^-2", "m^-2"),
    "cm^-2": ("cm^-2", "cm^-2"),
    "Msun^-2": ("Msun^-2", "Msun^-2"),
}

# A table matches one of these only if its values are then physically plausible.
HEADERLESS_FORMATS = {
    "LAL": "p[m^-2] e[m^-2]",
    "LAL's nine-column": "- n[fm^-3] e[g/cm^3] p[dyn/cm^2] - - - - -",
    "RNS": "e[g/cm^3] p[dyn/cm^2] - n[cm^-3]",
    "Lorene": "- n[fm^-3] e[g/cm^3] p[dyn/cm^2]",
}

"""The names, units and valid ranges of the measured quantities of stars and mergers."""

from nsray.quantities import MEASURED_QUANTITIES, QUANTITIES

MASS_RADIUS_FIELDS = ("mass", "radius", "mass_error", "radius_error", "correlation")
TIDAL_QUANTITIES = ("tidal_deformability", *QUANTITIES["merger"])
TIDAL_FIELDS = (
    *(field + suffix for field in TIDAL_QUANTITIES for suffix in ("", "_error")),
    "redshift",
)
UNITS = {quantity.name: quantity.unit.suffix for quantity in MEASURED_QUANTITIES}
VALID_RANGES = {
    quantity.name: quantity.valid_range
    for quantity in (*MEASURED_QUANTITIES, *QUANTITIES["auxiliary"].values())
    if quantity.valid_range
}
VALID_RANGES |= {f"{name}_error": (0.0, VALID_RANGES[name][1]) for name in UNITS}

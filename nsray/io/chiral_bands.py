"""Pressure bands from chiral effective field theory, by name or from a file."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.io.band_files import read_band
from nsray.observations.base import to_finite_array
from nsray.observations.pressure_band import PressureBand
from nsray.units import SATURATION_DENSITY

_MIN_DENSITY = 0.12  # fm⁻³; below it, a prior's table is the crust or the crust-core matching.
_BIN_COUNT = 20

# The maximum density in fm⁻³, then (K, Γ, c) of each edge: ln p = ln K + Γ x + c x², x = ln(n/n₀).
CHIRAL_BANDS = {
    # Hebeler et al. (2013), and Keller et al. (2023) at N³LO, in NEoST's polytropes
    "hebeler": (0.176, (1.676, 2.486, 0.0), (2.814, 2.571, 0.0)),
    "keller": (0.24, (2.207, 2.361, 0.0), (3.056, 2.814, 0.0)),
    # A fit, accurate to 1%, to the band of Koehn et al. (2025)
    "koehn": (0.32, (1.514, 2.147, -0.254), (2.575, 2.791, 0.133)),
}


class ChiralBand(PressureBand):
    """A `PressureBand` from chiral effective field theory.

    The band is used from 0.12 fm⁻³ upwards; a file that ends at or below that density is used
    whole.

    Parameters
    ----------
    band : str or path-like, default "koehn"
        "hebeler", "keller" or "koehn", or a file with the columns n (fm⁻³), p_low and p_high
        (MeV/fm³).

    Raises
    ------
    InputError
        If `band` is neither one of these names nor a valid file.
    """

    kind, record_type = "chiral EFT", "chiral"

    def __init__(self, band: str | os.PathLike[str] = "koehn") -> None:
        if fit := CHIRAL_BANDS.get(str(band).lower()):
            densities, step = _build_bins(_MIN_DENSITY, fit[0])
            x = np.log(densities / SATURATION_DENSITY)
            edges = np.array([k * np.exp(g * x + c * x * x) for k, g, c in fit[1:]])
        elif os.path.exists(band):
            density, *pressures = read_band(band)
            start = max(density[0], _MIN_DENSITY) if density[-1] > _MIN_DENSITY else density[0]
            densities, step = _build_bins(start, density[-1])
            edges = np.exp(
                [np.interp(np.log(densities), np.log(density), np.log(p)) for p in pressures]
            )
            self.reading = (
                f"a band of {len(density)} rows, used from {start:g} to {density[-1]:g} fm⁻³"
            )
        else:
            raise InputError(
                f"There is no chiral band {band}: name {', '.join(CHIRAL_BANDS)}, or a file."
            )
        super().__init__(f"chiral EFT ({Path(band).name})", densities, step, edges)

    def to_values(self) -> dict[str, Any]:
        """Return the binned band, so that its file is not needed again."""
        return {"densities": self.densities, "step": self.step, "edges": self.edges}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Restore the binned band; see `Observation.from_values`."""
        band = cls.__new__(cls)
        densities, edges = (to_finite_array(values[key]) for key in ("densities", "edges"))
        PressureBand.__init__(band, "", densities, values["step"], edges)
        return band


def _build_bins(low: float, high: float) -> tuple[FloatArray, float]:
    """Return the centres and the width of uniform bins from `low` to `high`."""
    step = (high - low) / _BIN_COUNT
    return low + step * (np.arange(_BIN_COUNT) + 0.5), step

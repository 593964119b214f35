"""A Gaussian process for the speed of sound.

With x = ln(ε / 168 MeV/fm³) and φ = logit c_s², which is φ₀ where the chiral band ends at x = 0,

    φ(x) = φ₀ + (0.8 mean − φ₀) (1 − exp(−x / 0.7)) + Σ_k mode_k A_k sin((k − ½) π x / 3.2).

The mean and the modes are standard normal. The A_k² are the spectrum of a mixture of
squared-exponential kernels, whose lengths are log-normal.
The function is thus defined at every density, and the grid only sets how finely it is drawn.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit, logit, ndtri

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.families import MAX_ENERGY_DENSITY, build_sound_speed_knots
from nsray.eos.matter.crust import STIFFNESS_LIMITS, compute_chiral_band, compute_chiral_stiffness
from nsray.eos.priors.base import Limits, Parameters, Prior
from nsray.references import HEBELER_2013

_START, _SPAN, _RELAXATION = 168.0, 3.2, 0.7
_MEAN_SPREAD = 0.8  # Of the value that φ relaxes to
_LENGTH_SPREAD = 0.5  # Of the log of the lengths whose kernels are mixed
_MAX_SCORE = 8.0  # In standard deviations
_MIN_CS2 = 1e-3


class AgnosticPrior(Prior):
    """A crust, the chiral EFT band with long tails, and then a Gaussian process for c_s².

    Parameters
    ----------
    spread : float, default 1.3
        Standard deviation of logit c_s², above 0 and at most 3.
    length : float, default 0.35
        Correlation length in ln ε, from 0.1 to 2.
    modes : int, default 10
        Number of Fourier modes, from 2 to 38.
    nodes : int, default 18
        Number of nodes between which c_s² is linear, from 12 to 200.
    within_band : float, default 0.8
        Prior probability that p(n₀) is inside the chiral band, from 0.2 to 0.999.
    """

    references = (HEBELER_2013,)

    kind: Literal["agnostic"] = "agnostic"
    spread: Annotated[float, Field(gt=0, le=3)] = 1.3
    length: Annotated[float, Field(ge=0.1, le=2)] = 0.35
    modes: Annotated[int, Field(ge=2, le=38)] = 10
    nodes: Annotated[int, Field(ge=12, le=200)] = 18
    within_band: Annotated[float, Field(ge=0.2, le=0.999)] = 0.8

    @property
    def limits(self) -> Limits:
        """The ranges of the chiral stiffness, the mean and the mode amplitudes."""
        names = ["mean", *(f"mode_{k + 1}" for k in range(self.modes))]
        return {"stiffness": STIFFNESS_LIMITS} | dict.fromkeys(names, (-_MAX_SCORE, _MAX_SCORE))

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map to a long-tailed stiffness and standard normal scores; see `Prior.from_unit_cube`."""
        band, mean, *modes = ndtri(cube.T).clip(-_MAX_SCORE, _MAX_SCORE)
        edge = ndtri(0.5 + self.within_band / 2)
        stiffness = compute_chiral_stiffness(np.sinh(0.8 * band) / np.sinh(0.8 * edge))
        return dict(zip(self.limits, [stiffness, mean, *modes], strict=True))

    def matter(self, parameters: Parameters) -> Ensemble:
        """Evaluate the Gaussian process at the nodes; see `Prior.matter`."""
        stiffness, mean, *modes = (parameters[name] for name in self.limits)
        steps = np.arange(1, self.nodes + 1) / self.nodes
        x = _SPAN * steps * (1 + steps) / 2  # Densest where the stars are most sensitive
        start = logit(compute_chiral_band(stiffness)[2])[:, None]
        trend = start - (_MEAN_SPREAD * mean[:, None] - start) * np.expm1(-x / _RELAXATION)
        cs2 = np.maximum(expit(trend + np.column_stack(modes) @ self._compute_basis(x)), _MIN_CS2)
        ends = [*(_START * np.exp(x)), MAX_ENERGY_DENSITY]
        return Ensemble(
            build_sound_speed_knots(stiffness, ends, np.column_stack([cs2, cs2[:, -1]]), 0)
        )

    def _compute_basis(self, x: FloatArray) -> FloatArray:
        """A_k sin(ω_k x), shape (modes, densities)."""
        frequencies = (np.arange(self.modes)[:, None] + 0.5) * np.pi / _SPAN
        lengths = self.length * np.exp(_LENGTH_SPREAD * ndtri((np.arange(15) + 0.5) / 15))
        spectra = np.sqrt(2 * np.pi) * lengths * np.exp(-0.5 * (frequencies * lengths) ** 2)
        amplitudes = self.spread * np.sqrt(2 / _SPAN * spectra.mean(axis=1, keepdims=True))
        return amplitudes * np.sin(frequencies * x)

    def describe(self) -> str:
        """Return one sentence that states the prior and its settings."""
        return (
            f"The chiral EFT band of Hebeler et al. (2013) to 1.1 n₀, with "
            f"{1 - self.within_band:.0%} of the weight in long tails outside it, then a Gaussian "
            f"process for logit c_s² of spread {self.spread:g} and length {self.length:g} in ln ε."
        )

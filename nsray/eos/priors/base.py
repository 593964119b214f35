"""The base class of priors: parameters, their map from the unit cube, and the resulting EOS."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import AfterValidator

from nsray.compilation.decorators import FloatArray
from nsray.config import Settings
from nsray.eos.equation_of_state import Ensemble
from nsray.errors import InputError
from nsray.references import Reference

MAX_DRAWS = 1_000_000  # Per ensemble, which is held in memory. A study shards larger counts.
_MAX_CANDIDATES = 20_000  # Per batch of rejection sampling
_MIN_ACCEPTANCE = 1e-4

Parameters = dict[str, FloatArray]
Limits = dict[str, tuple[float, float]]


def build_range_validator(minimum: float, maximum: float) -> AfterValidator:
    """Build a Pydantic validator for a setting that is a (low, high) range.

    Parameters
    ----------
    minimum, maximum : float
        Inclusive bounds on both ends. If `minimum` is 0, the range (0, 0) is rejected.

    Returns
    -------
    pydantic.AfterValidator
        Metadata for `typing.Annotated`.
    """

    def check(limits: tuple[float, float]) -> tuple[float, float]:
        if not minimum <= limits[0] <= limits[1] <= maximum or limits[1] == minimum == 0:
            raise ValueError(f"a range must be (low, high), within {minimum:g} to {maximum:g}")
        return limits

    return AfterValidator(check)


def scale_to_range(limits: tuple[float, float], unit: FloatArray) -> FloatArray:
    """Map values linearly from the unit interval to a range.

    Parameters
    ----------
    limits : tuple of float
        (low, high).
    unit : ndarray
        Values from 0 to 1.

    Returns
    -------
    ndarray
        The scaled values, which never exceed the upper limit through rounding.
    """
    return np.minimum(limits[0] + (limits[1] - limits[0]) * unit, limits[1])


def compute_order_statistics(unit: ArrayLike) -> FloatArray:
    """Transform independent uniform variables to their order statistics.

    The distribution is that of sorting, but the map is smooth and one-to-one.

    Parameters
    ----------
    unit : array_like, shape (variable_count, draw_count)
        Values from 0 to 1.

    Returns
    -------
    ndarray, shape (variable_count, draw_count)
        Values that increase along the first axis.
    """
    rows = np.asarray(unit)
    remaining = np.arange(len(rows), 0, -1)[:, None]
    return 1 - np.cumprod((1 - rows) ** (1 / remaining), axis=0)


def scale_to_limits(limits: Limits, cube: FloatArray) -> Parameters:
    """Scale each column of the unit cube to the range of one parameter.

    Parameters
    ----------
    limits : dict of str to tuple of float
        The (low, high) of each parameter, in column order.
    cube : ndarray, shape (draw_count, parameter_count)
        Points of the unit cube.

    Returns
    -------
    dict of str to ndarray
        Values of shape (draw_count,) for each parameter.
    """
    columns = zip(limits.items(), cube.T, strict=True)
    return {name: scale_to_range(bounds, unit) for (name, bounds), unit in columns}


class PriorMembers[Curves](NamedTuple):
    """The loaded members of a prior that is a finite set.

    Attributes
    ----------
    curves : CurveSet
        Solved curves if every member is an EOS table, and otherwise stable branches.
    names : list[str]
        The name of each member.
    notes : list[str]
        Notes on skipped files and on truncated or unsolvable members.
    """

    curves: Curves  # A type parameter, because `nsray.stellar` is a higher layer.
    names: list[str]
    notes: list[str]


class Prior(Settings):
    """A family of equations of state, and a probability distribution over it.

    Subclasses implement `limits`, `matter` and `describe`. The parameters are then uniform within
    their limits, unless `from_unit_cube` or `log_weight` is overridden. The fields of a subclass
    are its settings.

    Attributes
    ----------
    is_finite_set : bool
        Whether the prior consists of `members`, which are reweighted instead of sampled.
    references : tuple of Reference
        The articles that define the prior, which a methods paragraph cites.
    """

    is_finite_set: ClassVar[bool] = False
    references: ClassVar[tuple[Reference, ...]] = ()

    @property
    @abstractmethod
    def limits(self) -> Limits:
        """The name of each parameter, and the (low, high) range that `build` accepts for it."""

    @abstractmethod
    def matter(self, parameters: Parameters) -> Ensemble:
        """Build the equations of state for validated parameters.

        Parameters
        ----------
        parameters : dict of str to ndarray
            Validated values of shape (member_count,) for each name in `limits`.

        Returns
        -------
        Ensemble
            One member for each parameter vector.
        """

    @abstractmethod
    def describe(self) -> str:
        """Return one sentence that states the prior, for the methods section of a paper."""

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map points of the unit cube to parameters.

        Uniform points give the prior, after weighting by `log_weight`. An override should be
        smooth.

        Parameters
        ----------
        cube : ndarray, shape (draw_count, parameter_count)
            Points of the unit cube.

        Returns
        -------
        dict of str to ndarray
            Values of shape (draw_count,) for each parameter.
        """
        return scale_to_limits(self.limits, cube)

    def log_weight(self, ensemble: Ensemble) -> FloatArray | None:
        """Compute the part of the prior density that `from_unit_cube` does not express.

        Parameters
        ----------
        ensemble : Ensemble
            Result of `build`.

        Returns
        -------
        ndarray of shape (member_count,), or None
            Log-density over the unit cube, from −∞ (excluded) to 0; None if it is uniform.
        """
        return None

    @property
    def family(self) -> str:
        """The hyphenated `kind` of the prior, or its class name if it has none."""
        return getattr(self, "kind", type(self).__name__).replace("_", "-")

    @property
    def members(self) -> PriorMembers[Any]:
        """The members of a finite set. Raises `InputError` unless `is_finite_set`."""
        raise InputError(f"The {self.family} prior is not a finite set, so it has no members.")

    @property
    def input_path(self) -> str | None:
        """The file or directory that the prior reads, if any."""
        return None

    def sample(self, n: int, seed: int | np.random.SeedSequence = 0) -> Ensemble:
        """Draw independent equations of state.

        Parameters
        ----------
        n : int
            Number of draws, from 0 to 1,000,000.
        seed : int or numpy.random.SeedSequence, default 0
            Seed of the random stream.

        Returns
        -------
        Ensemble
            Exactly `n` members.

        Raises
        ------
        InputError
            If `n` or `seed` is invalid, or `log_weight` rejects almost all candidates.
        """
        if not (isinstance(n, int | np.integer) and 0 <= n <= MAX_DRAWS):
            raise InputError(
                f"The number of draws must be an integer from 0 to {MAX_DRAWS:,}, not {n}."
            )
        if isinstance(seed, int) and seed < 0:
            raise InputError(f"The seed cannot be negative, but is {seed}.")
        return self.build(self.draw(n, np.random.default_rng(seed)))

    def draw(self, count: int, rng: Generator) -> Parameters:
        """Draw parameters, by rejection sampling if the prior overrides `log_weight`.

        Parameters
        ----------
        count : int
            Number of draws.
        rng : numpy.random.Generator
            Random stream.

        Returns
        -------
        dict of str to ndarray
            Values of shape (draw_count,) for each parameter.

        Raises
        ------
        InputError
            If the acceptance rate is below about 1e-4.
        """
        if type(self).log_weight is Prior.log_weight:
            return self.from_unit_cube(rng.random((len(self.limits), count)).T)
        accepted_cube, candidate_count = np.empty((0, len(self.limits))), 0
        while len(accepted_cube) < count:
            if candidate_count * _MIN_ACCEPTANCE > len(accepted_cube) + 10:
                raise InputError(
                    f"The {self.family} prior rejects almost all of its draws: log_weight "
                    f"accepted {len(accepted_cube)} of {candidate_count:,}."
                )
            size = min(
                (count - len(accepted_cube)) * (candidate_count + 2) // (len(accepted_cube) + 1)
                + 10,
                _MAX_CANDIDATES,
            )
            cube = rng.random((size, len(self.limits)))
            log_weights = self.log_weight(self.build(self.from_unit_cube(cube)))
            accepted = (0 if log_weights is None else log_weights) > -rng.exponential(size=size)
            accepted_cube = np.vstack([accepted_cube, cube[accepted]])
            candidate_count = candidate_count + size
        return self.from_unit_cube(accepted_cube[:count])

    def build(self, parameters: Mapping[str, ArrayLike] | Any) -> Ensemble:
        """Validate parameters and build their equations of state.

        Parameters
        ----------
        parameters : mapping or DataFrame
            Equally long values for each name in `limits`. Other keys are ignored.

        Returns
        -------
        Ensemble
            One member for each parameter vector, named after `family`.

        Raises
        ------
        InputError
            If a parameter is missing, out of range or of the wrong shape.
        """
        columns = {}
        for name, (low, high) in self.limits.items():
            if name not in parameters:
                raise InputError(f"The parameter {name} is missing from {', '.join(self.limits)}.")
            values = columns[name] = np.array(parameters[name], dtype=float, ndmin=1)
            if (invalid := ~((low <= values) & (values <= high))).any():
                raise InputError(
                    f"{name} must be from {low:g} to {high:g}, not {values[invalid][0]}."
                )
        if len({values.shape for values in columns.values()}) > 1 or values.ndim > 1:
            shapes = {name: values.shape for name, values in columns.items()}
            raise InputError(f"The parameters must be flat arrays of one length, not {shapes}.")
        return replace(self.matter(columns), name=self.family, parameters=columns)

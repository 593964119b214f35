"""Loading of the models that `compare` receives, and the observations that apply to each."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble, EquationOfState
from nsray.errors import InputError
from nsray.io.curve_sets import CurveSetLike, InMemoryCurves, split_members
from nsray.io.eos_files import read_eos_or_curves
from nsray.io.fixed_priors import is_fixed_set, list_member_files
from nsray.observations.base import Observation
from nsray.observations.constraints import MaxMass, Pressure
from nsray.observations.pqcd import PerturbativeQCD
from nsray.stellar.branches import Branches, CurveSet
from nsray.stellar.solver import solve

MAX_MODELS = 20_000
# Over the last 0.02 M☉ before a maximum mass, the radius falls by a few tenths of a km.
_TURNOVER_MASS_RANGE, _MIN_TURNOVER_SHRINKAGE = 0.02, 0.08  # M☉, km

NamedModel = tuple[str, EquationOfState | Branches]


class ModelGroup(NamedTuple):
    """Models of one form: solved tables, or imported curves with the same columns.

    Attributes
    ----------
    model_indices : list of int
        The index of each among all models.
    curves : CurveSet
        One curve per model.
    branches : Branches
        Their sampled stable branches.
    ends_early : ndarray of bool
        Whether each curve ends before its maximum mass.
    """

    model_indices: list[int]
    curves: CurveSet
    branches: Branches
    ends_early: NDArray[np.bool_]

    def covers(self, observation: Observation, log_likelihoods: FloatArray) -> NDArray[np.bool_]:
        """Test whether each model covers the masses or densities that an observation probes.

        Parameters
        ----------
        observation : Observation
            The observation.
        log_likelihoods : ndarray, shape (model_count,)
            Its log-likelihood under each model.

        Returns
        -------
        ndarray of bool, shape (model_count,)
            False where the observation must not count against the model.
        """
        if isinstance(observation, MaxMass | PerturbativeQCD):
            return ~self.ends_early
        if isinstance(observation, Pressure) and self.curves.has_eos:
            pressure = self.curves.ensemble.pressure_at_density(observation.density)
            return np.isfinite(pressure) | ~self.ends_early
        if observation.mass_range[1] == math.inf:
            return np.isfinite(log_likelihoods) | ~self.ends_early
        low, high = observation.central_mass_range
        starts_late = (self.branches.min_mass > low) & (not self.curves.has_eos)
        return ~starts_late & ~(self.ends_early & (self.branches.max_mass < high))


class _Member(NamedTuple):
    name: str
    path: str  # Distinguishes models of equal name; "" unless read from a file
    model: EquationOfState | Branches


def read_models(
    models: CurveSetLike | Iterable[CurveSetLike] | Mapping[str, CurveSetLike], **options: Any
) -> tuple[list[NamedModel], list[str]]:
    """Load every table or curve under a unique name.

    Parameters
    ----------
    models : model, iterable of models, or mapping of str to model
        See `compare`.
    **options
        Passed to `read_eos`.

    Returns
    -------
    models : list of (str, EquationOfState or Branches)
        In input order.
    notes : list of str
        Messages on the files that were skipped in directories.

    Raises
    ------
    InputError
        If a model is unreadable, or the count is not between 1 and `MAX_MODELS`.
    """
    if isinstance(models, str | os.PathLike | InMemoryCurves):
        models = [models]
    labelled = (
        models.items() if isinstance(models, Mapping) else ((None, member) for member in models)
    )
    all_members, notes = list[_Member](), list[str]()
    for label, model in labelled:
        members = _load_members(model, options, notes)
        all_members += members if label is None else _rename_members(members, str(label), "")
        _validate_count(len(all_members))
    _validate_count(len(all_members), min_count=1)
    counts = Counter(member.name for member in all_members)
    names = [
        member.name if counts[member.name] == 1 else member.path or member.name
        for member in all_members
    ]
    counts = Counter(names)
    names = [name if counts[name] == 1 else f"{name} ({k})" for k, name in enumerate(names, 1)]
    return [(name, member.model) for name, member in zip(names, all_members, strict=True)], notes


def _load_members(model: CurveSetLike, options: dict[str, Any], notes: list[str]) -> list[_Member]:
    if isinstance(model, str | os.PathLike) and is_fixed_set(str(model)):
        entries, skipped = list_member_files(Path(model))
        _validate_count(len(entries), min_count=1)
        notes += skipped
        return [member for entry in entries for member in _load_members(entry, options, notes)]
    if isinstance(model, str | os.PathLike):
        loaded = read_eos_or_curves(model, **(options if os.path.isfile(model) else {}))
        name = loaded.name if isinstance(loaded, EquationOfState) else Path(model).name
        return _rename_members(_load_members(loaded, options, notes), name, str(model))
    if not isinstance(model, InMemoryCurves):
        raise InputError(f"compare takes tables, curves or names, not a {type(model).__name__}.")
    if isinstance(model, Sized):
        _validate_count(len(model))
    return [_Member(name, "", member) for name, member in split_members(model)]


def _rename_members(members: list[_Member], name: str, path: str) -> list[_Member]:
    """Rename the members to `name`, or to NAME:1, NAME:2 and so on if there are several."""
    suffixes = [f":{k + 1}" for k in range(len(members))] if len(members) != 1 else [""]
    return [
        _Member(name + suffix, path and path + suffix, member.model)
        for suffix, member in zip(suffixes, members, strict=True)
    ]


def _validate_count(count: int, min_count: int = 0) -> None:
    if not min_count <= count <= MAX_MODELS:
        raise InputError(f"compare takes 1 to {MAX_MODELS:,} models, not {count:,}.")


def group_models(models: list[NamedModel]) -> Iterator[ModelGroup]:
    """Group the models by form, and solve the tables.

    Parameters
    ----------
    models : list of (str, EquationOfState or Branches)
        From `read_models`.

    Yields
    ------
    ModelGroup
        Models that can be evaluated in one vectorized call.
    """
    forms: dict[tuple[str, ...] | int, list[int]] = {}
    for index, (_, model) in enumerate(models):
        # Group tables by length, since an ensemble is padded to its longest table.
        form = (
            tuple(model.columns) if isinstance(model, Branches) else len(model.knots).bit_length()
        )
        forms.setdefault(form, []).append(index)
    for form, indices in forms.items():
        members: list[Any] = [models[index][1] for index in indices]
        if isinstance(form, int):
            solved = solve(Ensemble.of(members))
            curves = solved.accept_truncated_tables()
            yield ModelGroup(
                indices, curves, curves.sample_branches(), solved.failure != curves.failure
            )
        else:
            branches = Branches.concatenate(members)
            yield ModelGroup(indices, branches, branches, np.array([*map(_is_truncated, members)]))


def _is_truncated(curve: Branches) -> bool:
    if not len(curve.curve):
        return False
    mass, radius = curve.mass[-1], curve.radius[-1]
    has_maximum = mass[-1] - mass[0] < _TURNOVER_MASS_RANGE or mass[-1] < curve.max_mass[0]
    return (
        not has_maximum
        and np.interp(mass[-1] - _TURNOVER_MASS_RANGE, mass, radius) - radius[-1]
        < _MIN_TURNOVER_SHRINKAGE
    )

"""A prior over a fixed set of EOS tables or curves, such as a published ensemble."""

import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, SerializeAsAny

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble, EquationOfState
from nsray.eos.priors import Prior
from nsray.eos.priors.base import Limits, Parameters, PriorMembers
from nsray.eos.priors.registry import NAMED_PRIORS, find_prior, is_prior_source, read_prior
from nsray.errors import InputError
from nsray.io.eos_files import read_eos_or_curves
from nsray.stellar.branches import Branches, CurveSet
from nsray.stellar.solver import solve

MAX_MEMBERS = 200_000
_IGNORED_PREFIXES = ("readme", "license", "licence", "nsray-record")


class FixedPrior(Prior):
    """A prior whose members are equally likely.

    Attributes
    ----------
    source : str
        A directory of EOS tables or curves, one file of curves, or a dataset directory. It must
        hold 1 to `MAX_MEMBERS` members, and is read on first use.
    """

    is_finite_set = True

    kind: Literal["fixed"] = "fixed"
    source: str

    @cached_property
    def members(self) -> PriorMembers[CurveSet]:
        """The members, read and solved on first access."""
        return _read_members(Path(self.source).expanduser())

    @property
    def input_path(self) -> str:
        """The `source` of the members."""
        return self.source

    @property
    def family(self) -> str:
        """The name of the source file or directory."""
        return Path(self.source).resolve().name

    @property
    def limits(self) -> Limits:
        """The range of the only parameter, the index `member`."""
        return {"member": (0, len(self.members.names) - 1)}

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map uniform variates to member indices.

        Parameters
        ----------
        cube : ndarray, shape (count, 1)
            Points in [0, 1].

        Returns
        -------
        Parameters
            The `member` index of each point, as a float.
        """
        count = len(self.members.names)
        return {"member": np.minimum(cube[:, 0] * count // 1, count - 1)}

    def draw(self, count: int, rng: Generator) -> Parameters:
        """Draw members in a random order, repeating none before all have been drawn.

        Parameters
        ----------
        count : int
            The number of draws.
        rng : Generator
            The source of the permutation.

        Returns
        -------
        Parameters
            The `member` index of each draw, as a float.
        """
        return {"member": np.resize(rng.permutation(len(self.members.names)), count).astype(float)}

    def matter(self, parameters: Parameters) -> Ensemble:
        """Select the equations of state of members.

        Parameters
        ----------
        parameters : Parameters
            The `member` indices.

        Returns
        -------
        Ensemble
            One EOS for each index.

        Raises
        ------
        InputError
            If any member of the set is a curve without an EOS.
        """
        if not self.members.curves.has_eos:
            raise InputError(
                f"{self.source} holds curves, which have no equation of state.", path=self.source
            )
        return self.members.curves.ensemble[parameters["member"].astype(int)]

    def describe(self) -> str:
        """Return a description of the set, followed by its notes."""
        kind = "tables" if self.members.curves.has_eos else "curves"
        count = len(self.members.names)
        return " ".join(
            [f"The {count:,} {kind} of {self.family}, reweighted.", *self.members.notes]
        )

    def list_stable_sequences(self) -> list[FloatArray]:
        """List the stable stars of each member.

        Returns
        -------
        list of ndarray, shape (star_count, 3)
            Mass in M☉, radius in km and Λ.
        """
        branches = self.members.curves.sample_branches()
        stars = np.dstack([branches.mass, branches.radius, branches.tidal_deformability])
        return [
            member_stars.reshape(-1, 3) for member_stars in np.split(stars, branches.offsets[1:-1])
        ]


def is_fixed_set(source: str) -> bool:
    """Test whether a path is a directory of members.

    Parameters
    ----------
    source : str
        The path.

    Returns
    -------
    bool
        True for any directory except that of a single CompOSE table.
    """
    return os.path.isdir(source) and not any(Path(source).glob("eos.thermo*"))


def list_member_files(directory: Path) -> tuple[list[Path], list[str]]:
    """List the tables and curves in a directory.

    Parameters
    ----------
    directory : Path
        The directory of a fixed set.

    Returns
    -------
    paths : list of Path
        Sorted by name, without hidden, readme, license and record files.
    notes : list of str
        A note that names the skipped files other than hidden ones, if there are any.
    """
    entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    skipped = [entry.name for entry in entries if entry.name.lower().startswith(_IGNORED_PREFIXES)]
    notes = [f"Not read: {', '.join(skipped)}."] if skipped else []
    return [entry for entry in entries if entry.name not in skipped], notes


def read_any_prior(source: str) -> Prior:
    """Load a prior by name or by path.

    Parameters
    ----------
    source : str
        A built-in name, a YAML file, or the source of a `FixedPrior`.

    Returns
    -------
    Prior
        The prior.

    Raises
    ------
    InputError
        If `source` is neither a name nor an existing path, or the YAML file is invalid.
    """
    if is_prior_source(source):
        return read_prior(source)
    if not os.path.exists(os.path.expanduser(source)):
        raise InputError(
            f"The prior {source} is no file or folder, nor one of {', '.join(NAMED_PRIORS)}.",
            path=source,
        )
    return FixedPrior(source=source)


def _coerce_prior(value: Any) -> Prior:
    if isinstance(value, str | os.PathLike):
        return read_any_prior(str(value))
    if isinstance(value, dict) and value.get("kind") == "fixed":
        return FixedPrior.model_validate(value)
    return find_prior(value)


# As `AnyPrior`, and also the path of a prior's YAML file or of a fixed set.
PriorOrPath = Annotated[SerializeAsAny[Prior], BeforeValidator(_coerce_prior)]


def _read_members(path: Path) -> PriorMembers[CurveSet]:
    if (path / "manifest.json").is_file():
        return _read_dataset(path)
    entries, notes = list_member_files(path) if is_fixed_set(str(path)) else ([path], [])
    _check_member_count(path, len(entries))
    loaded = {entry.name: read_eos_or_curves(entry) for entry in entries}
    tables = {
        name: member for name, member in loaded.items() if isinstance(member, EquationOfState)
    }
    parts = [member for member in loaded.values() if isinstance(member, Branches)]
    names = [
        f"{name}:{k + 1}" if len(member) > 1 else name
        for name, member in loaded.items()
        if isinstance(member, Branches)
        for k in range(len(member))
    ]
    _check_member_count(path, len(names) + len(tables))
    if not tables:
        return PriorMembers(Branches.concatenate(parts), names, notes)
    solved = solve(Ensemble.of(list(tables.values())))
    curves = solved.accept_truncated_tables()
    if truncated_count := np.count_nonzero(solved.failure != curves.failure):
        notes.append(
            f"{truncated_count:,} end before the mass turns over, and count up to their last star."
        )
    if failed_count := np.count_nonzero(curves.failure != ""):
        notes.append(f"{failed_count:,} have no stars that can be solved, and are left out.")
    combined = Branches.concatenate([*parts, curves.sample_branches()]) if parts else curves
    return PriorMembers(combined, [*names, *tables], notes)


def _read_dataset(path: Path) -> PriorMembers[CurveSet]:
    from nsray.io.stored.datasets import SPLITS, Dataset

    dataset = Dataset(path)
    dataset = dataset.ensemble if "ensemble" in dataset.manifest else dataset
    _check_member_count(path, sum(dataset.count_rows("parameters", split) for split in SPLITS))
    curves = Branches.from_columns(dataset.read("curves"))
    return PriorMembers(curves, [f"eos {eos_id}" for eos_id in curves.ids], [])


def _check_member_count(path: Path, count: int) -> None:
    if not 1 <= count <= MAX_MEMBERS:
        raise InputError(
            f"A prior takes 1 to {MAX_MEMBERS:,} members, but {path} has {count:,}.", path=path
        )

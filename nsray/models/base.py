"""Base classes of all models and their results."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nsray.io.observation_files import convert_to_stars
from nsray.models.serialization import ModelCard, OnnxGraph
from nsray.observations.measured.consistency import NoFit, find_outlier_row, format_contradiction
from nsray.observations.measured.stars import Stars


class ResultTable(NamedTuple):
    """A result formatted for display.

    Attributes
    ----------
    header : Sequence[str]
        Column titles.
    rows : Sequence[Sequence[str]]
        Formatted cells.
    note : str
        Text that follows the table; may be empty.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str


@dataclass(frozen=True)
class ModelResult(ABC):
    """The result of a model for one set of stars or for many.

    For many sets, every field that is not keyword-only has a leading axis over the sets.

    Attributes
    ----------
    refusal : str or ndarray of str
        Why each set was rejected, or "". The `maskable_fields` of a rejected set are masked.
    """

    maskable_fields: ClassVar[tuple[str, ...]]  # Fields that are masked for a rejected set

    refusal: Any = field(default="", kw_only=True)  # "" if no set is rejected

    def __getitem__(self, index: int) -> Self:
        """Return the result of the set at `index`."""
        rows = {
            name: np.asarray(np.asarray(values)[index])
            for name, values in self._get_per_set_fields().items()
        }
        return replace(
            self, **{name: row if row.ndim else row.item() for name, row in rows.items()}
        )

    def as_json(self) -> dict[str, Any]:
        """Return the per-set fields as JSON-serializable values, with None where masked."""
        return {
            name: np.asanyarray(values).tolist()
            for name, values in self._get_per_set_fields().items()
        }

    def mask_rejected_sets(self, refusals: np.ndarray) -> Self:
        """Mask the `maskable_fields` of rejected sets.

        Parameters
        ----------
        refusals : ndarray, shape (set_count,)
            The reason for rejecting each set, or "" to keep it.

        Returns
        -------
        ModelResult
            A copy in which, for those sets, floats are masked NaNs, booleans are False, and text is
            the reason.
        """
        updates, is_rejected = {"refusal": refusals}, refusals != ""
        for name in self._get_per_set_fields().keys() & self.maskable_fields:
            values = np.array(getattr(self, name))
            if values.dtype == float:
                values[is_rejected] = np.nan
                values = np.ma.masked_invalid(values)
            else:
                values[is_rejected] = False if values.dtype == bool else refusals[is_rejected]
            updates[name] = values
        return replace(self, **updates)

    @abstractmethod
    def format_table(self) -> ResultTable:
        """Format the result of a single set as a table and a note."""

    def _get_per_set_fields(self) -> dict[str, Any]:
        names = [result_field.name for result_field in fields(self) if not result_field.kw_only]
        if np.ndim(self.refusal):
            names.append("refusal")
        return {name: values for name in names if (values := getattr(self, name)) is not None}


class Model[A: ModelResult](ABC):
    """A trained network with its metadata.

    Parameters
    ----------
    card : ModelCard
        Model metadata.
    graph : OnnxGraph
        The exported network.

    Attributes
    ----------
    takes_observations : bool
        Whether input is read as observations, which keep mass-only rows, both sides of an error and
        sampled densities. Otherwise it is reduced to `Stars`, and passed to `select_stars`.
    """

    takes_observations: ClassVar[bool] = False

    def __init__(self, card: ModelCard, graph: OnnxGraph) -> None:
        self.card, self.graph = card, graph

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.card.name!r})"

    def score(self, stars: Stars | Iterable[Any]) -> A:
        """Validate and evaluate one set of stars or many.

        Parameters
        ----------
        stars : Stars or iterable
            One set may also be a list of observations, as for `nsray.infer`.

        Returns
        -------
        ModelResult
            The result. Among many sets, those that no curve fits have a `refusal`.

        Raises
        ------
        InputError
            If the stars are outside the training domain.
        NoFit
            If there is a single set and no curve fits it.
        """
        self.validate_stars(stars := convert_to_stars(stars))
        results, refusals = self.evaluate(stars.to_sorted_array()), find_inconsistent_sets(stars)
        if stars.mass.ndim > 1:  # In a batch, an inconsistent set does not fail the others.
            return results.mask_rejected_sets(refusals) if any(refusals) else results
        if refusals[0]:
            raise NoFit(refusals[0])
        return results[0]

    def select_stars(self, stars: Stars) -> Stars:
        """Select the rows of the kinds that the model was trained on.

        Parameters
        ----------
        stars : Stars
            One set.

        Returns
        -------
        Stars
            The selected rows. Its `reading` names the others.

        Raises
        ------
        InputError
            If no row remains.
        """
        return stars if self.card.valid_for.tidal else stars.with_radii()

    def validate_stars(self, stars: Stars) -> None:
        """Validate stars against the training domain.

        Parameters
        ----------
        stars : Stars
            One set or many.

        Raises
        ------
        InputError
            If their count, errors or values are outside it.
        """
        self.card.valid_for.validate_stars(stars, self.card.name)

    @abstractmethod
    def evaluate(self, table: np.ndarray) -> A:
        """Evaluate sets of stars without validating them.

        Parameters
        ----------
        table : ndarray, shape (set_count, star_count, column_count)
            Sets in the format of `Stars.table`.

        Returns
        -------
        ModelResult
            One entry per set.
        """


def find_inconsistent_sets(stars: Stars) -> np.ndarray:
    """Find the sets that no mass-radius curve fits.

    Parameters
    ----------
    stars : Stars
        One set or many.

    Returns
    -------
    ndarray of str, shape (set_count,)
        A message that names the outlier of each inconsistent set, and "" for the others.
    """
    outlier_indices = find_outlier_row(stars.equivalent_radii)
    refusals = np.full(len(outlier_indices), "", object)
    for index in np.flatnonzero(outlier_indices >= 0):
        refusals[index] = format_contradiction(stars.format_label([outlier_indices[index]]))
    return refusals

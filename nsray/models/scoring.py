"""Read input as a model takes it, and score it: for Python, the command, HTTP, MLflow and the page.

The readers of observations are imported on demand, since they load SciPy and Numba.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from nsray.errors import InputError
from nsray.io.observation_files import (
    Record,
    convert_records_to_stars,
    is_observations_file,
    read_records,
)
from nsray.io.star_columns import STAR_COLUMNS
from nsray.io.star_files import has_samples, locate_stars, parse_stars, read_stars
from nsray.io.text.table_reader import parse_table, prefix_errors
from nsray.observations.measured.source_names import require_distinct
from nsray.observations.measured.stars import STAR_FIELDS, Stars

if TYPE_CHECKING:
    from nsray.models.base import Model, ModelResult
    from nsray.observations.base import Observation

_STAR_KEYS = frozenset(("name", *STAR_FIELDS))
_SIZE_KEYS = frozenset(("radius", "tidal_deformability", "chirp_mass"))


@dataclass(frozen=True)
class FileSource:
    """Files that form one data set. No other source opens a file.

    Parameters
    ----------
    paths : Sequence[str]
        Stars files, result directories, or names of shipped data such as "data-2025".
    without : Sequence[str], optional
        Each name excludes the first row of that source.
    """

    paths: Sequence[str]
    without: Sequence[str] = ()


@dataclass(frozen=True)
class TextSource:
    """The content of a stars file. A row that names a file of samples is rejected.

    Parameters
    ----------
    text : str
        The table, with its header.
    """

    text: str


@dataclass(frozen=True)
class RowSource:
    """The rows of a stars file.

    Parameters
    ----------
    rows : Sequence[Mapping[str, Any]]
        Each has an optional "name", and numbers in nsray's units by canonical column name.
    """

    rows: Sequence[Mapping[str, Any]]

    @cached_property
    def has_only_star_rows(self) -> bool:
        """Whether each row is one radius, Λ or merger, so that no observation need be built."""
        return all(
            _STAR_KEYS.issuperset(row) and len(_SIZE_KEYS.intersection(row)) == 1
            for row in self.rows
        )


@dataclass(frozen=True)
class RecordSource:
    """Observations whose moments have already been computed.

    Parameters
    ----------
    records : Sequence[Record]
        From `serialize_observation`.
    """

    records: Sequence[Record]


type Source = FileSource | TextSource | RowSource | RecordSource | list[Observation]


class ModelInput(NamedTuple):
    """The input of a model, and how it was read.

    Attributes
    ----------
    data : Stars or list of Observation
        The argument for `Model.score`.
    notes : list[str]
        Sentences that say what was read, left out or approximated.
    warnings : list[str]
        The notes that report an omitted row or column, or an averaged error.
    """

    data: Any
    notes: list[str]
    warnings: list[str]


class ScoringResult[Result: ModelResult](NamedTuple):
    """The result of `score_input`.

    Attributes
    ----------
    result : ModelResult
        The model's result.
    input : ModelInput
        What the model received, with the notes on how it was read.
    """

    result: Result
    input: ModelInput


def score_input[Result: ModelResult](
    model: Model[Result], source: Source | Stars | str | os.PathLike[str]
) -> ScoringResult[Result]:
    """Score what a model takes of one data set, as `nsray score` does.

    Parameters
    ----------
    model : Model
        A model of any kind.
    source : Source, Stars, str or path-like
        As for `read_model_input`.

    Returns
    -------
    ScoringResult
        The result, and the input with its notes.

    Raises
    ------
    InputError
        If the source is invalid, or outside the model's training domain.
    NoFit
        If no curve fits it.
    """
    model_input = read_model_input(model, source)
    return ScoringResult(model.score(model_input.data), model_input)


def read_model_input(model: Model, source: Source | Stars | str | os.PathLike[str]) -> ModelInput:
    """Read a data set in the form that a model takes, for a caller that batches the evaluation.

    Parameters
    ----------
    model : Model
        Its `takes_observations` and `select_stars` determine the form.
    source : Source, Stars, str or path-like
        One of this module's source classes, a list of observations, or a path. `Stars`, which may
        hold many sets, is passed on unchanged.

    Returns
    -------
    ModelInput
        The input. Its notes report every measurement that was left out.

    Raises
    ------
    InputError
        If the source is invalid, or has no row that the model takes.
    """
    if isinstance(source, Stars):
        return ModelInput(source, [], [])
    if isinstance(source, str | os.PathLike):
        source = FileSource([os.fspath(source)])
    data: Any
    if model.takes_observations:
        data = _read_observations(source)
        readings, adjustments = describe_observations(data), []
    else:
        stars, records = _read_stars(source)
        data = model.select_stars(stars)
        readings = [f"Read {data.reading}.", *_describe_records(records, data)]
        adjustments = data.describe_averaged_errors()
    if isinstance(source, FileSource):
        adjustments += describe_exclusions(source.without)
    omissions = [reading for reading in readings if "; left out" in reading]
    return ModelInput(data, readings + adjustments, omissions + adjustments)


def describe_observations(observations: Sequence[Observation]) -> list[str]:
    """Describe how observations were read.

    Parameters
    ----------
    observations : Sequence[Observation]
        The observations in use.

    Returns
    -------
    list[str]
        One line for each.
    """
    return [
        f"{observation.name}: {observation.reading or observation.kind}"
        for observation in observations
    ]


def describe_exclusions(without: Sequence[str]) -> list[str]:
    """Describe the rows that `without` excludes.

    Parameters
    ----------
    without : Sequence[str]
        Source names.

    Returns
    -------
    list[str]
        One sentence, or none if nothing is excluded.
    """
    return [f"Left out: the first row of {', of '.join(without)}"] if without else []


def _read_observations(source: Source) -> list[Observation]:
    from nsray.io.observation_reader import parse_observations, read_observations, read_row
    from nsray.io.observation_records import deserialize_observation

    match source:
        case FileSource(paths, without):
            return read_observations(*paths, without=without)
        case TextSource(text):
            return parse_observations(text)
        case RowSource(rows):
            require_distinct(row.get("name", "") for row in rows)
            return [
                read_row(
                    row.get("name") or f"Star {number}",
                    {key: value for key, value in row.items() if key != "name"},
                )
                for number, row in enumerate(rows, 1)
            ]
        case RecordSource(records):
            return [*map(deserialize_observation, records)]
    return source


def _read_stars(source: Source) -> tuple[Stars, list[Record]]:
    """Return the stars, and the records from which they were reduced to Gaussians, if any."""
    match source:
        case FileSource([path], without) if not (without or has_samples(path)):
            if not is_observations_file(location := locate_stars(path)):
                return read_stars(path, partial=True), []
            records = read_records(location)
        case TextSource(text):
            return _parse_stars(text), []
        case RowSource(rows) if source.has_only_star_rows:
            require_distinct(row.get("name", "") for row in rows)
            stars = Stars.from_rows(rows)
            stars.reading = stars.count_description
            return stars, []
        case RecordSource():
            records = list(source.records)
        case _:
            from nsray.io.observation_records import serialize_observation

            records = [*map(serialize_observation, _read_observations(source))]
    if not isinstance(source, FileSource):
        return convert_records_to_stars(records, partial=True), records
    with prefix_errors(", ".join(source.paths)):
        return convert_records_to_stars(records, partial=True), records


def _parse_stars(text: str) -> Stars:
    """Parse as `read_stars` does with `partial`, but reject samples instead of omitting them."""
    with suppress(InputError):  # The usual table needs only this one pass.
        return parse_stars(text)
    table = parse_table(text, STAR_COLUMNS)
    if column := table.columns.get("samples"):
        for row, file_name in enumerate(table.get_text_column(column.index)):
            if file_name:
                raise table.build_row_error(row, "no file can be opened here", "samples")
    return parse_stars(text, partial=True)


def _describe_records(records: Sequence[Record], stars: Stars) -> list[str]:
    """Give the reading of each record in `stars`, and the Gaussian that replaces a density."""
    if not records:
        return []
    records_by_name, notes = {str(record.get("name")): record for record in records}, []
    for name, row in zip(stars.name or (), stars.to_rows(), strict=False):
        reading = records_by_name[name].get("reading", "")
        if records_by_name[name].get("type") in ("star", "measured merger"):
            notes.append(f"{name}: {reading}")
        else:
            notes.append(f"{name} ({reading}) is taken as {_format_row(row)}.")
    return notes


def _format_row(row: dict[str, float]) -> str:
    def format_measurement(field: str) -> str:
        sides = (row.get(f"{field}_error{side}") for side in ("", "_low"))
        return f"{row[field]:.4g} ± {next(side for side in sides if side is not None):.3g}"

    if "radius" in row:
        correlation = f"with a correlation of {row['correlation']:.2f}"
        return (
            f"{format_measurement('mass')} M☉ and {format_measurement('radius')} km, {correlation}"
        )
    return (
        f"a chirp mass of {format_measurement('chirp_mass')} M☉, "
        f"Λ̃ = {format_measurement('lambda_tilde')} and a mass "
        f"ratio of {format_measurement('mass_ratio')}"
    )

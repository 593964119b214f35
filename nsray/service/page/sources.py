"""An analysis request's sources as observations, cached together with their contours."""

import csv
import io
import json
from functools import cache, lru_cache
from typing import Any, NamedTuple

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.io.observation_files import Record
from nsray.io.observation_reader import read_input, read_row
from nsray.io.observation_records import deserialize_observation, serialize_observation
from nsray.io.star_files import StarRows
from nsray.observations.base import MAX_OBSERVATIONS, Observation
from nsray.observations.measured.row_errors import RowError
from nsray.observations.measured.source_names import require_distinct
from nsray.reports.posterior_figures.observation_contours import build_plot_sources
from nsray.service.inference_jobs import SHIPPED_DATA_PATHS
from nsray.service.page.schema import AnalysisRequest

SHIPPED_DATA_NAME = "data-2025"


class Source(NamedTuple):
    """An observation, with what the page derives from it.

    Parameters
    ----------
    observation : Observation
        The observation.
    record : Record
        Its serialized form.
    loops : list[Floats]
        Its contours, each of shape (point_count, 2): radius in km and mass in M☉.
    values : dict[str, float]
        A typed row's numbers by column; otherwise empty.
    """

    observation: Observation
    record: Record
    loops: list[FloatArray]
    values: dict[str, float]

    @classmethod
    def from_observation(
        cls, observation: Observation, values: dict[str, float] | None = None
    ) -> Source:
        """Serialize an observation and compute its contours.

        Parameters
        ----------
        observation : Observation
            The observation.
        values : dict[str, float] | None, default None
            Its numbers by column, if it is a typed row.

        Returns
        -------
        Source
            The source.
        """
        loops = [loop for source in build_plot_sources([observation]) for loop in source.contours]
        return cls(observation, serialize_observation(observation), loops, values or {})

    @property
    def name(self) -> str:
        """The observation's name."""
        return self.observation.name


class InvalidCellsError(InputError):
    """Invalid cells in the page's editor.

    Parameters
    ----------
    cells : list[dict[str, Any]]
        Each has its `row` (counted from 0), its `column` and its `message`.
    """

    def __init__(self, cells: list[dict[str, Any]]) -> None:
        super().__init__(
            f"Row {cells[0]['row'] + 1}: {cells[0]['message']}", column=cells[0]["column"]
        )
        self.cells = cells


@cache
def load_shipped_sources() -> dict[str, Source]:
    """Return the sources of data-2025 by name, cached after the first call."""
    return {
        row.name: Source.from_observation(row)
        for row in read_input(SHIPPED_DATA_PATHS[SHIPPED_DATA_NAME], "Star")
    }


def read_sources(analysis: AnalysisRequest) -> list[Source]:
    """Read the enabled sources.

    Parameters
    ----------
    analysis : AnalysisRequest
        The enabled sources and the settings.

    Returns
    -------
    list[Source]
        The shipped sources, the fitted ones and the typed rows, in that order.

    Raises
    ------
    InvalidCellsError
        If a typed row is invalid or repeats a name.
    InputError
        If another source is unknown, damaged or repeated, or the count is out of range.
    """
    if unknown := set(analysis.without) - load_shipped_sources().keys():
        raise InputError(f"{SHIPPED_DATA_NAME} has no source called {min(unknown)}.")
    sources = [
        source for name, source in load_shipped_sources().items() if name not in analysis.without
    ]
    sources += map(_read_fitted_record, analysis.fitted)
    require_distinct(source.name for source in sources)
    first_row_index, invalid_cells = len(sources), []
    for row, cells in enumerate(analysis.rows):
        name = " ".join(cells.get("name", "").split()) or f"Star {row + 1}"
        try:
            sources.append(_read_typed_row(tuple((cells | {"name": name}).items())))
        except InputError as error:
            invalid_cells.append(_describe_invalid_cell(row, name, error))
    if invalid_cells:
        raise InvalidCellsError(invalid_cells)
    try:
        require_distinct(source.name for source in sources)
    except RowError as error:
        row, name = error.row_index - first_row_index, sources[error.row_index].name
        raise InvalidCellsError([_describe_invalid_cell(row, name, error)]) from error
    if not 1 <= len(sources) <= MAX_OBSERVATIONS:
        raise InputError(f"Switch on at least one source, and at most {MAX_OBSERVATIONS:,}.")
    return sources


@lru_cache(2 * MAX_OBSERVATIONS)
def _read_typed_row(cells: tuple[tuple[str, str], ...]) -> Source:
    """Parse a row with the reader of stars files, so that cells accept the same syntax."""
    row, text = {"mass": ""} | dict(cells), io.StringIO()
    # The reader finds a table by its numbers, and this row may have none yet.
    anchor = ["1" if column == "mass" else "" for column in row]
    normalized_cells = [" ".join(cell.split()) for cell in row.values()]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([row, anchor, normalized_cells])
    rows = StarRows.parse(text.getvalue())
    values = rows.values.to_rows()[-1]
    return Source.from_observation(read_row(row["name"], values), values)


@lru_cache(32)
def _read_fitted_record(record: str) -> Source:
    try:
        fields = dict(json.loads(record))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            "A fitted source is damaged. Remove it, and drop its file again."
        ) from error
    if not (observation := deserialize_observation(fields)).population:
        raise InputError(
            f"{observation.name} is neither a star nor a merger; use it with nsray infer."
        )
    return Source.from_observation(observation)


def _describe_invalid_cell(row: int, name: str, error: InputError) -> dict[str, Any]:
    """Locate the editor cell of an error, and format its message without the location."""
    message = str(error).removeprefix(f"line {error.line}: ").removeprefix(f"{name}: ").rstrip(".")
    sentence = message if message.startswith(name) else message[:1].upper() + message[1:]
    # One cell holds both sides of an error.
    column = (error.column or "name").removesuffix("_low").removesuffix("_high")
    return {"row": row, "column": column, "message": f"{sentence}."}

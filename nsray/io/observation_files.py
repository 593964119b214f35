"""nsray's JSON file of observations, used by shipped data sets and result directories.

It has one record for each observation. The code that saves results defines a record's content.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeIs

from nsray.errors import FileFormatError, InputError
from nsray.io.stored import storage
from nsray.io.text.table_reader import prefix_errors
from nsray.observations.measured.source_names import DEFAULT_NAME, format_names, require_distinct
from nsray.observations.measured.stars import Stars, iter_flattened, split_unsupported
from nsray.observations.measured.table import ObservationTable

if TYPE_CHECKING:
    from nsray.observations.base import Observation

FORMAT, FORMAT_VERSION = "nsray observations", 1
OBSERVATIONS_FILE_NAME = "observations.json"
MAX_BYTES = 2_000_000_000  # A merger from samples takes 0.7 MB, and there may be 2,000.

Record = dict[str, Any]


def is_observations_file(path: Path) -> bool:
    """Test whether a file is in this format, from its first 100 bytes.

    Parameters
    ----------
    path : Path
        The path.

    Returns
    -------
    bool
        False also if the file is missing or unreadable.
    """
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(100)
    return start.lstrip().startswith(b"{") and f'"{FORMAT}"'.encode() in start


def encode_records(records: Sequence[Record]) -> bytes:
    """Encode records as a versioned JSON file, one record per line.

    Parameters
    ----------
    records : Sequence[Record]
        The records.

    Returns
    -------
    bytes
        The content, in UTF-8.
    """
    lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    head = f'"format": "{FORMAT}", "format_version": {FORMAT_VERSION}'
    return f'{{{head}, "observations": [\n{lines}\n]}}\n'.encode()


def read_records(location: storage.Location) -> list[Record]:
    """Read the records of an observations file.

    Parameters
    ----------
    location : storage.Location
        A local path or a storage URI.

    Returns
    -------
    list[Record]
        The records, whose content is not validated.

    Raises
    ------
    InputError
        If the file exceeds `MAX_BYTES`, is malformed, or has an unsupported version.
    """
    if os.path.isfile(location) and os.path.getsize(location) > MAX_BYTES:
        raise InputError(
            f"{location} is larger than the limit of {MAX_BYTES:,} bytes.", path=str(location)
        )
    records = storage.read_versioned(location, FORMAT_VERSION).get("observations")
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise FileFormatError(
            f"{location} is damaged: 'observations' must be a list of objects.", path=str(location)
        )
    return records


def convert_records_to_stars(records: Sequence[Record], *, partial: bool) -> Stars:
    """Convert records of radii, Λ and mergers to Gaussians with the same moments.

    Parameters
    ----------
    records : Sequence[Record]
        Each has a "name" and its "moments".
    partial : bool
        Whether to omit other measurements instead of raising an error.

    Returns
    -------
    Stars
        One set, whose `reading` names what was omitted.

    Raises
    ------
    InputError
        If no record is usable, or one would be omitted and `partial` is false.
    """
    rows = [
        {**(record.get("moments") or {}), "name": str(record.get("name"))} for record in records
    ]
    if not any(has_moments := [len(row) > 1 for row in rows]):
        raise InputError("no row has a radius, a Λ or a merger")
    (table, unsupported), omitted = split_unsupported(ObservationTable.from_rows(rows)), []
    for index, row in enumerate(rows):
        fields = sorted(field for field, has_field in unsupported.items() if has_field[index])
        omitted += [f"the {field} of {row['name']}" for field in fields]
        if not has_moments[index]:
            omitted.append(row["name"])
    if omitted and not partial:
        raise InputError(
            "only a radius, a Λ or a merger can be used here, and it also holds "
            f"{format_names(omitted)}. Leave those out, as read_stars does with partial=True, or "
            "use infer"
        )
    stars = Stars.from_table(table[has_moments])
    stars.reading = f"{stars.count_description}, as Gaussians with the moments of their densities"
    stars.reading += f"; left out: {format_names(omitted)}" if omitted else ""
    return stars


def convert_to_stars(observations: object) -> Stars:
    """Combine `Stars` and observations into one set, omitting nothing.

    Parameters
    ----------
    observations : object
        `Stars`, an observation, or nested lists of observations and single sets.

    Returns
    -------
    Stars
        `observations` itself if it is already `Stars`.

    Raises
    ------
    InputError
        If an item has another type or an unsupported measurement, or a source is repeated.
    """
    if isinstance(observations, Stars):
        return observations
    records: list[Record] = []
    for item in iter_flattened(observations):
        if isinstance(item, Stars) and item.mass.ndim < 2:
            named_rows = zip(item.name or [""] * item.count, item.to_rows(), strict=True)
            records += [{"name": name, "moments": row} for name, row in named_rows]
        elif is_observation(item):
            records.append({"name": item.name, "moments": item.compute_moments()})
        else:
            raise InputError(
                f"A model takes Stars or a list of observations, not this {type(item).__name__}. "
                "Read a file with nsray.read_stars."
            )
    require_distinct(item["name"] for item in records if not DEFAULT_NAME.fullmatch(item["name"]))
    with prefix_errors("The list of observations"):
        return convert_records_to_stars(records, partial=False)


def is_observation(item: object) -> TypeIs[Observation]:
    """Test whether `item` is an `Observation`, importing that class only when called."""
    from nsray.observations.base import Observation  # Reading `Stars` must not import Numba.

    return isinstance(item, Observation)

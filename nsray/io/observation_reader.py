"""Reading of stars files, sample files and stored records as observations."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nsray.errors import FileFormatError, InputError
from nsray.io.containers.container_tables import is_container
from nsray.io.observation_builder import as_observations, build_observation
from nsray.io.observation_files import is_observations_file
from nsray.io.observation_records import deserialize_observation
from nsray.io.samples.files import read_samples
from nsray.io.star_files import HEADER_HINT, StarRows, locate_stars, open_stars
from nsray.io.text.table_reader import prefix_errors
from nsray.observations.base import MAX_OBSERVATIONS, Observation
from nsray.observations.gaussians import MassRadiusSamples
from nsray.observations.likelihood_grids import LikelihoodGrid
from nsray.observations.measured.source_names import format_names, require_distinct
from nsray.observations.mergers.likelihood import Merger

_TYPES_BY_KIND: dict[str, Any] = {
    "star": MassRadiusSamples,
    "grid": LikelihoodGrid,
    "merger": Merger,
}

PathResolver = Callable[[str], Path]  # Resolves a cell of the `samples` column to a file


def read_observations(
    *paths: str | os.PathLike[str], without: str | Iterable[str] = ()
) -> list[Observation]:
    """Read one or more inputs as a single data set.

    Parameters
    ----------
    *paths : str or path-like
        Stars files, result directories, or names of shipped data such as "data-2025". A row of a
        stars file holds values with errors, or names a file in its `samples` column, relative to
        the stars file.
    without : str or iterable of str, optional
        Each name excludes the first row of that source, so a later file can replace it.

    Returns
    -------
    list of Observation
        The `reading` attribute of each describes how it was parsed.

    Raises
    ------
    InputError
        If a file is unreadable or invalid, a source repeats, or a name in `without` is unknown.
    """
    return as_observations(read_inputs(paths, without))


def read_inputs(
    paths: Sequence[str | os.PathLike[str]], without: str | Iterable[str] = ()
) -> list[list[Observation]]:
    """Read inputs as `read_observations` does, keeping them separate.

    Parameters
    ----------
    paths, without
        See `read_observations`.

    Returns
    -------
    list of list of Observation
        One list per path.
    """
    inputs = [read_input(path, "Star" if len(paths) == 1 else f"{path}, row") for path in paths]
    return exclude_observations(inputs, without)


def exclude_observations(
    inputs: list[list[Observation]], without: str | Iterable[str]
) -> list[list[Observation]]:
    """Remove the first row of each named source.

    Parameters
    ----------
    inputs : list of list of Observation
        The observations of each input.
    without : str or iterable of str
        Source names, matched as by `find_observation`.

    Returns
    -------
    list of list of Observation
        The remaining observations of each input.
    """
    for name in [without] if isinstance(without, str) else without:
        excluded = find_observation(name, [observation for rows in inputs for observation in rows])
        inputs = [
            [observation for observation in rows if observation is not excluded] for rows in inputs
        ]
    return inputs


def find_observation(name: str, observations: Sequence[Observation]) -> Observation:
    """Find the first observation of a source.

    Parameters
    ----------
    name : str
        A full or abbreviated name: "J0740" matches "PSR J0740+6620".
    observations : sequence of Observation
        The observations to search.

    Returns
    -------
    Observation
        The first match.

    Raises
    ------
    InputError
        If `name` matches no source, or more than one.
    """
    matches = [
        observation for observation in observations if _is_same_source(name, observation.name)
    ]
    for other in matches:
        if not _is_same_source(matches[0].name, other.name):
            raise InputError(f"{name} could be {matches[0].name} or {other.name}; name it in full.")
    if not matches:
        names = _format_name_suffix([observation.name for observation in observations], "there are")
        raise InputError(f"No observation is called {name}{names}.")
    return matches[0]


def _is_same_source(name: str, other: str) -> bool:
    try:
        require_distinct([name, other])
    except InputError:
        return True
    return False


def read_input(
    path: str | os.PathLike[str], name_prefix: str, locate: PathResolver | None = None
) -> list[Observation]:
    """Read the observations of one input.

    Parameters
    ----------
    path : str or path-like
        See `read_observations`.
    name_prefix : str
        Precedes the row number in the name of an unnamed row.
    locate : callable, optional
        Resolves the `samples` column. By default its paths are relative to the stars file.

    Returns
    -------
    list of Observation
        One per row.

    Raises
    ------
    InputError
        If the input is unreadable or invalid.
    """
    location = locate_stars(path)
    if is_container(path) and not is_observations_file(location):
        return [read_observation(path)]
    locate = locate or (lambda file: location.parent / os.path.expanduser(file))
    with open_stars(path) as content:
        if isinstance(content, StarRows):
            return _convert_rows(content, locate, name_prefix)
        return [deserialize_observation(record) for record in content]


def parse_observations(
    text: str, locate: PathResolver | None = None, name_prefix: str = "Star"
) -> list[Observation]:
    """Parse the text of a stars file.

    Parameters
    ----------
    text : str
        The table.
    locate : callable, optional
        Resolves the `samples` column. Without it, no file is ever opened.
    name_prefix : str, default "Star"
        Precedes the row number in the name of an unnamed row.

    Returns
    -------
    list of Observation
        One per row.

    Raises
    ------
    InputError
        If the header or a row is invalid, or there are more than `MAX_OBSERVATIONS` rows.
    """
    return _convert_rows(StarRows.parse(text), locate, name_prefix)


def _convert_rows(
    rows: StarRows, locate: PathResolver | None, name_prefix: str
) -> list[Observation]:
    table, files = rows.table, rows.text["samples"]
    if not table.columns.keys() & {"samples", "mass", "chirp_mass"}:
        raise FileFormatError(
            f"{HEADER_HINT}. To use a file of samples, list it in a column headed samples"
        )
    if len(table) > MAX_OBSERVATIONS:
        raise InputError(
            f"has {len(table):,} rows, but infer takes at most {MAX_OBSERVATIONS}. If they are "
            "samples of one star, list this file in a stars file, in a column headed samples"
        )
    stems = [Path(file).stem for file in files]
    observations = []
    cells = zip(*rows.text.values(), rows.values.to_rows(), strict=True)
    for row, (name, file, columns, values) in enumerate(cells):
        name = name or (stems[row] if stems.count(stems[row]) == 1 else file)
        name = name or f"{name_prefix} {row + 1}"
        with prefix_errors(f"line {table.line_numbers[row]}", line=table.get_line(row)):
            observation = read_row(name, values, file, columns, locate)
        observation.reading += _format_name_suffix(
            rows.ignored_headings, "left out of the stars file"
        )
        observations.append(observation)
    return observations


def read_row(
    name: str,
    values: Mapping[str, float],
    file: str = "",
    columns: str = "",
    locate: PathResolver | None = None,
) -> Observation:
    """Build the observation of one row of a stars file.

    Parameters
    ----------
    name : str
        The name of the source.
    values : mapping of str to float
        The numeric cells, by column name.
    file, columns : str, optional
        The `samples` and `columns` cells.
    locate : callable, optional
        Resolves `file`. Without it, `file` must be empty.

    Returns
    -------
    Observation
        With its `reading` set.

    Raises
    ------
    InputError
        If the row or its file is invalid, or it has both a file and values other than redshift.
    """
    if file and values.keys() - {"redshift"}:
        raise InputError(
            f"{name} has both values and a file of samples; keep one", column="samples"
        )
    if file and locate:
        return read_observation(locate(file), columns, name, values.get("redshift"))
    if file:
        raise InputError("no file can be opened here", column="samples")
    if columns:
        raise InputError(f"columns is {columns!r}, but samples names no file", column="columns")
    observation = build_observation(name, values)
    observation.reading = f"{observation.kind}: {_describe_values(values)}"
    return observation


def read_observation(
    path: str | os.PathLike[str],
    columns: str | None = None,
    name: str | None = None,
    redshift: float | None = None,
) -> Observation:
    """Read a star's posterior samples, a merger's posterior samples, or a likelihood grid.

    Parameters
    ----------
    path : str or path-like
        The file.
    columns : str, optional
        Space-separated column names, which override the file's.
    name : str, optional
        The name of the source; by default, the file's stem.
    redshift : float, optional
        Converts a merger's masses from the detector frame to the source frame.

    Returns
    -------
    Observation
        A `MassRadiusSamples`, `Merger` or `LikelihoodGrid`.

    Raises
    ------
    InputError
        If the file is unreadable, ambiguous or invalid.
    """
    contents = read_samples(Path(path), columns or None, redshift)
    observation = _TYPES_BY_KIND[contents.kind](**contents.values, name=name or Path(path).stem)
    if contents.kind == "grid":
        size = f"{len(contents.values['mass']):,} nodes"
        if observation.missing_node_count:
            size += f", and {observation.missing_node_count:,} missing ones as zero"
    else:
        size = f"{observation.effective_count:,.0f} effective samples"
    details = "; ".join([*contents.notes, size]) + _format_name_suffix(
        contents.ignored_headings, "left out"
    )
    observation.reading = f"{observation.kind} in {Path(path).name}: {details}"
    return observation


def _describe_values(values: Mapping[str, float]) -> str:
    parts = []
    for field in (field for field in values if "_error" not in field):
        symmetric_error = values.get(f"{field}_error")
        low, high = (
            values.get(f"{field}_error_{side}", symmetric_error) for side in ("low", "high")
        )
        error = "" if low is None else f" ± {low:g}" if low == high else f" +{high:g} −{low:g}"
        parts.append(f"{field} {values[field]:g}{error}")
    if "chirp_mass" in values:
        parts.append("detector frame" if values.get("redshift") else "source frame")
    return ", ".join(parts)


def _format_name_suffix(names: list[str], label: str) -> str:
    return f"; {label}: {format_names(names)}" if names else ""

"""Read posterior samples or a likelihood grid. Each column is used, reported or rejected."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.containers.container_tables import read_tables, split_table_label
from nsray.io.samples.columns import NEOST_COLUMNS, SAMPLE_COLUMNS
from nsray.io.samples.mergers import check_merger_columns, compute_merger_values, select_merger_keys
from nsray.io.star_columns import is_significant_heading
from nsray.io.text.parsed_table import Table
from nsray.io.text.table_reader import prefix_errors
from nsray.observations.measured.sample_geometry import is_lattice

MAX_ROWS = 4_000_000  # A longer file is thinned at random as it is read, to bound the memory.
_WEIGHT_KEYS = ("weight", "log_weight")
_LIKELIHOOD_KEYS = ("likelihood", "log_likelihood", "chi_squared")
_LOG_WEIGHT_FACTORS = {"log_weight": 1.0, "log_likelihood": 1.0, "chi_squared": -0.5}
# The standard deviation of ln L in a posterior of d parameters is √(d/2); here d = 72.
_MAX_LOG_LIKELIHOOD_STD = 6.0
_SIGNIFICANT_MERGER_HEADING = re.compile(r"(?i)weight|(\b|_)wg?ts?(\b|_)|multiplic|redshift|^z_")
_COLUMNS_HINT = 'in the stars file under columns, such as "weight - mass radius" (- skips a column)'


@dataclass(frozen=True)
class Samples:
    """The content of one observation's file.

    Attributes
    ----------
    kind : Literal['star', 'grid', 'merger']
        The kind of observation.
    values : dict[str, ndarray]
        The arguments of that observation's constructor. Masses are in M☉ and radii in km.
    notes : list[str]
        Notes on the columns, the weights and the frame.
    ignored_headings : list[str]
        The headings of the unused columns.
    """

    kind: Literal["star", "grid", "merger"]
    values: dict[str, np.ndarray]
    notes: list[str]
    ignored_headings: list[str]


def read_samples(path: Path, columns: str | None = None, redshift: float | None = None) -> Samples:
    """Read the samples of a star or a merger, or a mass-radius likelihood grid.

    A file of more than `MAX_ROWS` samples is thinned at random, with a fixed seed.

    Parameters
    ----------
    path : Path
        A text table or a container, optionally as FILE:LABEL.
    columns : str, optional
        Overrides the header, such as "weight - mass radius".
    redshift : float, optional
        The redshift of a merger, from its row in the stars file.

    Returns
    -------
    Samples
        The values, with notes on how they were read.

    Raises
    ------
    InputError
        If the file is unreadable, a required column is missing, a value is invalid, or the role of
        a column is ambiguous.
    """
    with prefix_errors(path, path=split_table_label(path)[0]):
        blocks = read_tables(path, SAMPLE_COLUMNS, columns)
        table = _detect_headerless_columns(next(blocks))
        merger_columns = select_merger_keys(table, redshift)
        keys = merger_columns or _select_star_keys(table, redshift)
        weight_keys = _select_weight_keys(table, bool(merger_columns))
        unused = table.find_unused_columns({*keys, *weight_keys})
        if not columns:
            _reject_ambiguous_columns(
                table, unused, merger=bool(merger_columns), weighted=bool(weight_keys)
            )
        arrays, row_count = _concatenate_blocks(table, blocks, [*keys, *weight_keys])

        notes = [", ".join(_describe_column(table, key) for key in keys)]
        notes[0] += f" of {table.label}" if table.label.strip("/") else ""
        weight = (
            {"weight": _to_linear_weights(weight_keys[0], arrays.pop(weight_keys[0]))}
            if weight_keys
            else {}
        )
        weight_headings = [table.get_heading(table.columns[key].index) for key in weight_keys]
        notes.append(f"weights from {weight_headings[0]}" if weight_headings else "equal weights")
        if row_count > MAX_ROWS:
            notes.append(f"{len(arrays[keys[0]]):,} of its {row_count:,} rows, drawn at random")
        ignored_headings = [*map(table.get_heading, unused), *table.unloaded_headings]
        if merger_columns:
            values, frame_notes = compute_merger_values(arrays, redshift)
            return Samples("merger", values | weight, notes + frame_notes, ignored_headings)
        if np.median(arrays["mass"] - arrays["radius"]) > 0:
            raise InputError(
                "its masses exceed its radii; are the two columns swapped?", column="mass"
            )
        if weight_keys and _is_grid(table, weight_keys[0], row_count, **arrays):
            return Samples(
                "grid", arrays | {"likelihood": weight["weight"]}, notes, ignored_headings
            )
        return Samples("star", arrays | weight, notes, ignored_headings)


def _detect_headerless_columns(table: Table) -> Table:
    """Assign the columns of the two layouts that their values identify unambiguously."""
    if table.columns or table.width not in (2, 5):
        return table
    low, median, high = np.quantile(
        [*map(table.get_finite_column, range(table.width))], [0, 0.5, 1], axis=1
    )
    if table.width == 2 and 0.3 < median.min() < 3.5 and 5 < median.max() < 30:
        return table.assign_columns(
            "mass radius" if median.argmax() else "radius mass", SAMPLE_COLUMNS
        )
    if table.width == 5 and not any(table.layout.headings):
        is_chirp_mass, is_mass_ratio = (
            0.5 < low[0] < high[0] < 1.1 * low[0] < 5,
            0 < low[1] < 0.9 < high[1] <= 1,
        )
        if (
            is_chirp_mass
            and is_mass_ratio
            and median[2:4].min() > 10
            and low[4] >= 0
            and 0.5 < median[4] < 2
        ):
            return table.assign_columns(NEOST_COLUMNS, SAMPLE_COLUMNS)
    return table


def _select_star_keys(table: Table, redshift: float | None) -> list[str]:
    if not table.columns.keys() >= {"mass", "radius"}:
        raise FileFormatError(
            "its columns are not named. It needs mass and radius; or mass_1 and mass_2 (or "
            "chirp_mass) with lambda_1 and lambda_2 (or lambda_tilde). Name them " + _COLUMNS_HINT,
            line=table.layout.header_line,
        )
    if redshift is not None:
        raise InputError(
            "these are samples of a mass and a radius; only a merger takes a redshift",
            column="redshift",
        )
    return ["mass", "radius"]


def _select_weight_keys(table: Table, merger: bool) -> list[str]:
    """Return a list of at most one key: that of the column of weights."""
    weights, likelihoods = (
        [key for key in keys if key in table.columns] for keys in (_WEIGHT_KEYS, _LIKELIHOOD_KEYS)
    )
    if len(weights) == 2:
        linear, from_logs = (_to_linear_weights(key, _read_column(table, key)) for key in weights)
        if not np.allclose(linear / max(linear.max(), 1e-300), from_logs, atol=1e-3):
            raise FileFormatError(
                f"its weight and its log_weight disagree; name one {_COLUMNS_HINT}",
                column="log_weight",
            )
    if weights or not merger:
        return (weights or likelihoods)[:1]
    for key in likelihoods:  # Samplers record ln L next to samples that are already weighted.
        if (
            key == "likelihood"
            or np.std(_read_column(table, key) * _LOG_WEIGHT_FACTORS[key]) > _MAX_LOG_LIKELIHOOD_STD
        ):
            raise _build_ambiguous_likelihood_error(table, key)
    return []


def _reject_ambiguous_columns(
    table: Table, unused: list[int], *, merger: bool, weighted: bool
) -> None:
    """Reject an unused column that could affect the result."""
    recognized = {column.index for column in table.columns.values()} if merger else set()
    unrecognized = [
        table.get_heading(i)
        for i in unused
        if i not in recognized and _has_varying_values(table.values[:, i])
    ]
    for heading in (*unrecognized, *table.unloaded_headings):
        if merger:  # Samplers write dozens of columns, many of them derived from Λ.
            is_significant = bool(_SIGNIFICANT_MERGER_HEADING.search(heading))
        else:
            is_significant = not weighted or (
                is_significant_heading(heading) and "likeli" not in heading.lower()
            )
        if is_significant:
            raise FileFormatError(
                f"{heading!r} might change the answer, but nsray cannot tell what it holds. "
                f"Name the columns to use {_COLUMNS_HINT}",
                line=table.layout.header_line,
            )


def _has_varying_values(values: np.ndarray) -> bool:
    """Test whether a column holds numbers other than a constant or the row number."""
    steps = np.diff(values[np.isfinite(values)])
    return bool(steps.any() and (steps != 1).any())


def _is_grid(table: Table, key: str, row_count: int, mass: np.ndarray, radius: np.ndarray) -> bool:
    if not is_lattice(mass, radius):
        if key in _LIKELIHOOD_KEYS:
            raise _build_ambiguous_likelihood_error(table, key)
        return False
    if row_count > MAX_ROWS:
        raise InputError(f"a grid may have {MAX_ROWS:,} nodes, and this has {row_count:,}")
    # On a non-uniform grid, a weight is not a density.
    steps = [np.diff(np.unique(axis)) for axis in (mass, radius)]
    return key in _LIKELIHOOD_KEYS or all(step.max() < 1.2 * step.min() for step in steps)


def _build_ambiguous_likelihood_error(table: Table, key: str) -> FileFormatError:
    return FileFormatError(
        f"its rows are not a grid, so {table.columns[key].heading!r} may be their weight or only "
        f"a sampler diagnostic. Name it weight or log_weight, or skip it, {_COLUMNS_HINT}",
        line=table.layout.header_line,
        column=key,
    )


def _concatenate_blocks(
    first_block: Table, other_blocks: Iterable[Table], keys: list[str]
) -> tuple[dict[str, np.ndarray], int]:
    """Return the columns `keys` of all blocks, and the row count before thinning."""
    rng, keep_fraction, row_count, parts = np.random.default_rng(0), 1.0, 0, []
    for block in chain([first_block], other_blocks):
        block = replace(block, columns=first_block.columns)
        rows = np.column_stack([_read_column(block, key) for key in keys])
        check_merger_columns(block, keys)
        parts.append(rows[rng.random(len(rows)) < keep_fraction])
        row_count += len(rows)
        if sum(map(len, parts)) > MAX_ROWS:
            keep_fraction, parts = (
                keep_fraction / 2,
                [part[rng.random(len(part)) < 0.5] for part in parts],
            )
    return dict(zip(keys, np.concatenate(parts).T, strict=True)), row_count


def _read_column(table: Table, key: str) -> np.ndarray:
    if key in _LOG_WEIGHT_FACTORS:  # The logarithm of a zero weight is −∞.
        table = replace(table, values=np.clip(table.values, -1e100, 1e100))
    return table.convert_column(key, SAMPLE_COLUMNS)


def _to_linear_weights(key: str, values: np.ndarray) -> np.ndarray:
    if key not in _LOG_WEIGHT_FACTORS:
        return values
    log_weights = _LOG_WEIGHT_FACTORS[key] * values
    return np.exp(log_weights - log_weights.max())


def _describe_column(table: Table, key: str) -> str:
    heading = table.get_heading(table.columns[key].index)
    return heading if heading == key else f"{key} from {heading}"

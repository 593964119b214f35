"""Find the table in a container: a group of 1-D arrays, a structured array, or a matrix.

Only the required columns are loaded.
"""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.containers.array_trees import LazyArray, check_unpacked_size, open_tree
from nsray.io.text.headers import ColumnSchema, match_columns, parse_heading
from nsray.io.text.layout import Layout
from nsray.io.text.parsed_table import Table
from nsray.io.text.table_reader import build_read_error, read_blocks

_BLOCK_ROWS, _MAX_COLUMNS = 2**20, 500
_CONTAINER_PATTERN = r"(?i).*?\.(h5|hdf5?|json|json\.gz|npy|npz)"
_READ_ERRORS = (OSError, ValueError, TypeError, LookupError, EOFError, RuntimeError, zlib.error)
_Columns = list[tuple[str, LazyArray]]


def is_container(path: str | os.PathLike[str]) -> bool:
    """Test whether a path names an HDF5, JSON or NumPy file, by its suffix.

    Parameters
    ----------
    path : str or path-like
        A path, optionally of the form FILE:LABEL.

    Returns
    -------
    bool
        True for a container.
    """
    return bool(re.fullmatch(f"{_CONTAINER_PATTERN}(:.+)?", os.fspath(path)))


def split_table_label(path: Path) -> tuple[Path, str]:
    """Split FILE:LABEL, unless a file with that whole name exists.

    Parameters
    ----------
    path : Path
        A path as given by the user.

    Returns
    -------
    tuple[Path, str]
        The file, and the label or "".
    """
    if not os.path.exists(path) and (
        match := re.fullmatch(f"{_CONTAINER_PATTERN}:(.+)", str(path))
    ):
        return Path(str(path)[: match.start(2) - 1]), match[2]
    return path, ""


def read_tables(path: Path, schema: ColumnSchema, columns: str | None) -> Iterator[Table]:
    """Read the table in a text file or a container, in blocks of rows.

    Parameters
    ----------
    path : Path
        The file. FILE:LABEL selects one of multiple tables in a container.
    schema : ColumnSchema
        The accepted columns by canonical name.
    columns : str or None
        Overrides the header, as in `Table.assign_columns` with ``partial=True``.

    Returns
    -------
    Iterator[Table]
        The blocks.

    Raises
    ------
    InputError
        If the file is unreadable or too large, or does not identify exactly one table.
    """
    if not is_container(path):
        yield from read_blocks(path, schema, columns)
        return
    path, label = split_table_label(path)
    try:
        with ExitStack() as stack:
            label, named_arrays = _select_table(
                dict(_iter_tables(open_tree(path, stack))), schema, label
            )
            table, arrays = _load_columns(named_arrays, schema, columns)
    except InputError:
        raise
    except (*_READ_ERRORS, zipfile.BadZipFile) as error:
        raise build_read_error(error, path) from error
    for start in range(0, len(arrays[0]), _BLOCK_ROWS):
        values = np.stack([array[start : start + _BLOCK_ROWS] for array in arrays], 1, dtype=float)
        row_numbers = start + 1 + np.arange(len(values))
        yield replace(table, values=values, line_numbers=row_numbers, label=label or "/")


def _iter_tables(node: Any, label: str = "", names: Any = None) -> Iterator[tuple[str, _Columns]]:
    """Yield (path, columns) for each table. `names` heads a matrix, as in PESummary files."""

    def slice_array(index: Any, length: int, dtype: np.dtype) -> LazyArray:
        return LazyArray((length,), dtype, lambda _: node.load(index))

    if isinstance(node, Mapping):
        arrays = [(key, array) for key, array in node.items() if isinstance(array, LazyArray)]
        if flat := [
            (key, array) for key, array in arrays if len(array.shape) < 2 and not array.dtype.names
        ]:
            yield label, flat
        for key, child in node.items():
            yield from _iter_tables(
                child, f"{label}/{key}".lstrip("/"), node.get("parameter_names")
            )
    elif isinstance(node, LazyArray) and len(node.shape) == 1 and node.dtype.names:
        yield (
            label,
            [(key, slice_array(key, *node.shape, node.dtype[key])) for key in node.dtype.names],
        )
    elif isinstance(node, LazyArray) and len(node.shape) == 2 and min(node.shape) <= _MAX_COLUMNS:
        rows, width = node.shape
        named = isinstance(names, LazyArray) and names.shape == (width,)
        if named or rows >= width:
            headings = np.asarray(names.load(())).astype(str) if named else [""] * width
            columns = [slice_array(np.s_[:, i], rows, node.dtype) for i in range(width)]
        else:
            headings, columns = (
                [""] * rows,
                [slice_array(np.s_[i, :], width, node.dtype) for i in range(rows)],
            )
        yield label, list(zip(map(str, headings), columns, strict=True))


def _select_table(
    tables: dict[str, _Columns], schema: ColumnSchema, label: str
) -> tuple[str, _Columns]:
    """Select one table by `label`, preferring a posterior and excluding priors."""

    def rank_table(path: str) -> tuple[bool, bool]:
        match_count = sum(
            bool(array.shape and parse_heading(key, schema)) for key, array in tables[path]
        )
        return match_count > 1, match_count > 1 and "posterior" in path.lower()

    def select_best(paths: list[str]) -> list[str]:
        ranks = {path: rank_table(path) for path in paths}
        return [path for path in paths if ranks[path] == max(ranks.values())]

    usable = [
        path
        for path, named_arrays in tables.items()
        if ("posterior" in path.lower() or "prior" not in path.lower())
        and sum(bool(array.shape) for _, array in named_arrays) > 1
    ]
    label = label.strip("/ ")
    selected = select_best(
        [path for path in usable if not label or f"{path}/".startswith(f"{label}/")]
    )
    if len(selected) == 1:
        return selected[0], tables[selected[0]]
    if not usable:
        raise FileFormatError("holds no table of numbers, other than a prior's")
    labels = [
        re.sub("/(posterior_samples|content).*", "", path)
        for path in selected or select_best(usable)
    ]
    reason = "holds several tables" if selected else f"holds no posterior or table called {label!r}"
    raise InputError(f"{reason}; name one as FILE:LABEL, from {', '.join(labels[:20])}")


def _load_columns(
    named_arrays: _Columns, schema: ColumnSchema, columns: str | None
) -> tuple[Table, list[np.ndarray]]:
    """Return an empty table and its column arrays. A named scalar is broadcast to a column."""
    recognized = [bool(parse_heading(heading, schema)) for heading, _ in named_arrays]
    shapes = [
        array.shape
        for (_, array), is_recognized in zip(named_arrays, recognized, strict=True)
        if is_recognized
    ]
    shape = next(filter(None, [*shapes, *(array.shape for _, array in named_arrays)]))
    selected, unloaded_headings = [], []
    for (heading, array), is_recognized in zip(named_arrays, recognized, strict=True):
        numeric = array.shape == shape and array.dtype.kind in "fiub"
        if is_recognized or (numeric and (columns or not heading or not any(recognized))):
            selected.append((heading, array))
        elif numeric:
            unloaded_headings.append(" ".join(heading.split())[:80])
    check_unpacked_size(sum(max(array.dtype.itemsize, 4) * shape[0] for _, array in selected))
    arrays = [np.asarray(array.load(())) for _, array in selected]
    for (heading, _), values in zip(selected, arrays, strict=True):
        if values.dtype.kind not in "fiub" or values.shape not in (shape, ()):
            raise FileFormatError(
                f"{heading!r} must hold {shape[0]:,} numbers, as the other columns do",
                column=next(iter(match_columns([heading], schema)), None),
            )
    if not (arrays and shape[0]):
        raise FileFormatError("there are no rows of numbers")
    headings = [heading for heading, _ in selected]
    matched = {} if columns else match_columns(headings, schema)
    table = replace(
        Table.from_layout(Layout(None, len(selected), headings, 0), matched),
        unloaded_headings=(*unloaded_headings,),
    )
    table = table.assign_columns(columns, schema, partial=True) if columns else table
    return table, [np.broadcast_to(values, shape) for values in arrays]

"""Open a container as a tree of dictionaries whose leaves are lazily loaded arrays.

Nothing is unpickled, and links to external files are not followed.
"""

import json
import math
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nsray.errors import InputError
from nsray.io.text.table_reader import MAX_BYTES, read_text

MAX_JSON_BYTES = 250_000_000  # Python's objects take up to ten times the text.
_MAX_JSON_DEPTH = 6


@dataclass(frozen=True)
class LazyArray:
    """An array that is loaded on demand.

    Attributes
    ----------
    shape : tuple[int, ...]
        The shape.
    dtype : np.dtype
        The element type.
    load : Callable[[Any], ndarray]
        Loads the data at an index: a field, a row, a column, or () for all.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[Any], np.ndarray]


def open_tree(path: Path, stack: ExitStack) -> Any:
    """Open a JSON, NumPy or HDF5 file.

    Parameters
    ----------
    path : Path
        The file, whose suffix determines the format.
    stack : ExitStack
        Owns the open files. Arrays can be loaded until it closes.

    Returns
    -------
    dict, LazyArray or None
        The root of the tree.
    """
    name = path.name.lower()
    if ".json" in name[-8:]:
        return _build_json_tree(json.loads(read_text(path, MAX_JSON_BYTES).removeprefix("\ufeff")))
    if name.endswith(".npy"):
        return _open_npy(partial(path.open, "rb"))
    if name.endswith(".npz"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        return {member[:-4]: _open_npy(partial(archive.open, member)) for member in members}
    import h5py

    return _build_hdf5_tree(stack.enter_context(h5py.File(stack.enter_context(path.open("rb")))))


def _open_npy(open_file: Callable[[], Any]) -> LazyArray:
    npy = np.lib.format
    with open_file() as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (
            npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        )(file)

    @cache
    def load_array() -> np.ndarray:
        check_unpacked_size(math.prod(shape) * dtype.itemsize)
        with open_file() as file:
            return npy.read_array(file, allow_pickle=False)

    return LazyArray(shape, dtype, lambda index: load_array()[index])


def _build_hdf5_tree(root: Any) -> dict[str, Any]:
    tree: dict[str, Any] = {}

    def add_dataset(name: str, item: Any) -> None:
        if getattr(item, "shape", None) is not None and not (item.external or item.is_virtual):
            *groups, leaf = name.split("/")
            node = tree
            for group in groups:
                node = node.setdefault(group, {})
            node[leaf] = LazyArray(item.shape, item.dtype, item.__getitem__)

    root.visititems(add_dataset)
    return tree


def _build_json_tree(node: Any, depth: int = 0) -> Any:
    if isinstance(node, list) and node and isinstance(node[0], dict):  # One object per row
        keys = dict.fromkeys(key for row in node if isinstance(row, dict) for key in row)
        return {
            key: LazyArray((len(node),), np.dtype(float), partial(_load_json_column, node, key))
            for key in keys
        }
    if isinstance(node, dict):
        items = node.items() if depth < _MAX_JSON_DEPTH else ()
        return {key: _build_json_tree(value, depth + 1) for key, value in items}
    if isinstance(node, list) and node and isinstance(node[0], list):
        shape = len(node), len(node[0])
        if any(not isinstance(row, list) or len(row) != shape[1] for row in node):
            return None
        return LazyArray(shape, np.dtype(float), partial(_load_json_slice, node))
    if not isinstance(node, list | int | float) or node == []:
        return None
    dtype = np.dtype(str if isinstance(node, list) and isinstance(node[0], str) else float)
    shape = (len(node),) if isinstance(node, list) else ()  # type: ignore[assignment]
    return LazyArray(shape, dtype, lambda _: np.array(node, dtype))


def _load_json_column(rows: list[Any], key: Any, _: Any = ()) -> np.ndarray:
    return np.array([row[key] for row in rows], float)


def _load_json_slice(rows: list[list[Any]], index: tuple[Any, Any]) -> np.ndarray:
    return (
        _load_json_column(rows, index[1])
        if index[0] == np.s_[:]
        else np.array(rows[index[0]], float)
    )


def check_unpacked_size(size: int) -> None:
    """Check the size of data before it is loaded.

    Parameters
    ----------
    size : int
        The size in memory, in bytes.

    Raises
    ------
    InputError
        If `size` exceeds `MAX_BYTES`.
    """
    if size > MAX_BYTES:
        raise InputError(f"unpacks to more than the limit of {MAX_BYTES / 1e6:,g} MB")

"""Sharded Parquet datasets: a directory for each table, a file for each shard, and a manifest."""

import copy
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nsray.errors import FileFormatError, InputError
from nsray.io.stored import storage
from nsray.stellar.branches import Branches

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "calibration", "test")
# The patterns of the files that nsray writes in a dataset's directory
DATASET_FILES = (
    "manifest.json",
    *(f"{table}/part-{'[0-9]' * 5}.parquet" for table in ("parameters", "curves", "sets")),
    "*." + "?" * 32 + ".partial",
)

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shard:
    """One shard of a dataset.

    Attributes
    ----------
    tables : dict
        The columns of each table, which include `eos` and `split`, an index into `SPLITS`.
    rejections : dict of str to int
        The number of rejected draws, by cause.
    """

    tables: dict[str, Columns]
    rejections: dict[str, int] = field(default_factory=dict)


def write_shard(location: str, index: int, shard: Shard) -> dict[str, Any]:
    """Write one Parquet file for each table of a shard.

    Parameters
    ----------
    location : str
        The dataset's directory.
    index : int
        The shard's index.
    shard : Shard

    Returns
    -------
    dict
        The shard's manifest entry.
    """
    files = {}
    for name, columns in shard.tables.items():
        sink = pa.BufferOutputStream()
        table = pa.table({key: _to_arrow(key, values) for key, values in columns.items()})
        pq.write_table(table, sink, use_dictionary=["split"], write_statistics=["eos", "split"])
        content, path = sink.getvalue(), f"{name}/part-{index:05}.parquet"
        storage.write_bytes(f"{location}/{path}", content)
        rows = np.bincount(columns["split"], minlength=len(SPLITS)).tolist()
        files[name] = {
            "path": path,
            "bytes": len(content),
            "crc32": zlib.crc32(content),
            "rows": dict(zip(SPLITS, rows, strict=True)),
        }
    return {"files": files, "rejections": shard.rejections}


def write_manifest(location: str, header: dict[str, Any], shards: Sequence[Any]) -> None:
    """Write a dataset's manifest.

    Parameters
    ----------
    location : str
        The dataset's directory.
    header : dict
        Further top-level keys.
    shards : sequence
        The entry from `write_shard` for each shard, or None if it is not yet written.
    """
    rejections = sum((Counter(shard["rejections"]) for shard in shards if shard), Counter[str]())
    manifest = {
        "format_version": FORMAT_VERSION,
        **header,
        "complete": all(shards),
        "rejections": rejections,
        "shards": shards,
    }
    storage.write_json(f"{location}/manifest.json", manifest)


def find_intact_shards(location: str, count: int) -> list[Any]:
    """Read the manifest entries of the shards whose files have their recorded sizes.

    Parameters
    ----------
    location : str
        The dataset's directory.
    count : int
        The number of shards, used if there is no manifest.

    Returns
    -------
    list
        An entry for each shard, or None if it is missing or truncated.
    """
    manifest = storage.read_json(f"{location}/manifest.json") or {"shards": [None] * count}
    sizes = storage.list_file_sizes(location)
    return [
        shard
        if shard and all(sizes.get(f["path"]) == f["bytes"] for f in shard["files"].values())
        else None
        for shard in manifest["shards"]
    ]


class Dataset:
    """A complete dataset: an ensemble (`parameters`, `curves`) or mock observations (`sets`).

    Parameters
    ----------
    location : str or Path
        The dataset's directory.

    Raises
    ------
    InputError
        If the dataset is incomplete.
    FileFormatError
        If its manifest is missing, damaged or too new.
    """

    def __init__(self, location: storage.Location) -> None:
        self.location = storage.normalize_location(location)
        self.manifest = storage.read_versioned(f"{self.location}/manifest.json", FORMAT_VERSION)
        if not self.manifest["complete"]:
            raise InputError(
                f"The dataset {location} is unfinished: run its study again.", path=location
            )

    @property
    def config(self) -> dict[str, Any]:
        """The settings that generated the dataset."""
        return self.manifest["config"]

    @property
    def ensemble(self) -> Dataset:
        """The ensemble that these mock observations were drawn from."""
        return Dataset(f"{self.location.rpartition('/')[0]}/{self.manifest['ensemble']}")

    def split_shards(self) -> list[Dataset]:
        """Return each shard as a separate dataset."""
        parts = [copy.copy(self) for _ in self.manifest["shards"]]
        for part, shard in zip(parts, self.manifest["shards"], strict=True):
            part.manifest = self.manifest | {"shards": [shard]}
        return parts

    def count_rows(self, table: str, split: str) -> int:
        """Count the rows in one split of a table.

        Parameters
        ----------
        table : {"parameters", "curves", "sets"}
        split : str
            One of `SPLITS`.

        Returns
        -------
        int
        """
        return sum(shard["files"][table]["rows"][split] for shard in self.manifest["shards"])

    def read(
        self,
        table: str,
        split: str | None = None,
        columns: Iterable[str] | None = None,
    ) -> Columns:
        """Read a table, in the order of `eos`.

        Parameters
        ----------
        table : {"parameters", "curves", "sets"}
        split : str, optional
            One of `SPLITS`. Defaults to all rows.
        columns : iterable of str, optional
            Defaults to all columns.

        Returns
        -------
        dict of str to ndarray
            A list column has the shape (row_count, length).

        Raises
        ------
        FileFormatError
            If a file is missing or fails its checksum.
        """
        names = None if columns is None else list(columns)
        parts = []
        for shard in self.manifest["shards"]:
            part = self._open_parquet(shard["files"][table]).read(names and list({*names, "split"}))
            part = part.filter(pc.field("split") == split) if split else part
            parts.append({key: _to_numpy(key, part[key]) for key in names or part.column_names})
        return {key: np.concatenate([part.pop(key) for part in parts]) for key in list(parts[0])}

    def read_branches(
        self, split: str | None = None, columns: Iterable[str] = ("mass", "radius")
    ) -> Branches:
        """Read the stable branches of an ensemble.

        Parameters
        ----------
        split : str, optional
            One of `SPLITS`. Defaults to all rows.
        columns : iterable of str, default ("mass", "radius")

        Returns
        -------
        Branches
        """
        return Branches.from_columns(self.read("curves", split, ("eos", *columns)))

    def _open_parquet(self, file: dict[str, Any]) -> pq.ParquetFile:
        location = f"{self.location}/{file['path']}"
        content = storage.read_bytes(location)
        if content is None or zlib.crc32(content) != file["crc32"]:
            raise FileFormatError(
                f"{location} is damaged: delete it and run its study again.", path=location
            )
        return pq.ParquetFile(pa.BufferReader(content))


def _to_arrow(name: str, values: np.ndarray) -> pa.Array:
    if name == "split":
        return pa.DictionaryArray.from_arrays(values.astype(np.int8), SPLITS)
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), values.shape[1])
    return pa.array(values)


def _to_numpy(name: str, column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks()
    if name == "split":
        return pc.index_in(values.cast(pa.string()), pa.array(SPLITS)).to_numpy()
    if pa.types.is_fixed_size_list(values.type):
        return values.flatten().to_numpy().reshape(len(values), values.type.list_size)
    return values.to_numpy(zero_copy_only=False)

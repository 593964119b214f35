"""The completion marker of a study or sweep, with which a rerun needs neither Ray nor MLflow.

It is valid only while the config, its input files, nsray's source and the results are unchanged.
After any change, the fingerprint of each stage determines whether that stage reruns.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nsray.cluster.config import Study
from nsray.cluster.tracking import build_default_tracking_uri, get_tracking_uri, parse_sqlite_path
from nsray.io.stored import storage
from nsray.io.stored.fingerprints import hash_file
from nsray.io.stored.output_directory import ARCHIVE_DIRECTORY
from nsray.io.stored.output_record import RECORD_FILE

FORMAT_VERSION = 1
PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class CompletionMarker:
    """A file that stores a job's result with a hash of everything that it depends on.

    Attributes
    ----------
    output_directory : str
        An absolute path or a URI.
    name : str
        The marker's file name.
    store : str
        The MLflow tracking URI.
    inputs : str
        The digest of the config, the input files and nsray's source.
    """

    output_directory: str
    name: str
    store: str
    inputs: str

    @classmethod
    def from_study(
        cls, study: Study, output_directory: storage.Location, job: str
    ) -> CompletionMarker:
        """Create the marker of a job, without reading or writing it.

        Parameters
        ----------
        study : Study
        output_directory : str or Path
        job : {"run", "tune"}

        Returns
        -------
        CompletionMarker
        """
        output_directory = storage.normalize_location(output_directory)
        store = get_tracking_uri(study.tracking) or build_default_tracking_uri(output_directory)
        files = [ensemble.file for ensemble in study.ensembles.values() if ensemble.file]
        files += [*study.report.twin_tables, str(PACKAGE / "io/examples")]
        source = [path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))]
        digests = [hash_file(file) for file in files if Path(file).exists()]
        return cls(
            output_directory,
            f".nsray.{job}.json",
            store,
            _hash_parts(study, store, digests, *source),
        )

    def write(self, result: Any) -> None:
        """Mark the job as complete.

        Parameters
        ----------
        result : object
            A JSON value, which `read_result` returns.
        """
        marker = {"format_version": FORMAT_VERSION, "key": self._compute_key(), "result": result}
        storage.write_json(f"{self.output_directory}/{self.name}", marker)

    def read_result(self) -> Any:
        """Return the stored result, or None if the marker is missing or stale."""
        marker = storage.read_json(f"{self.output_directory}/{self.name}")
        is_current = isinstance(marker, dict) and marker.get("key") == self._compute_key()
        return marker.get("result") if is_current else None

    def _compute_key(self) -> str:
        record = storage.read_json(f"{self.output_directory}/{RECORD_FILE}")
        names = record.get("files") or () if isinstance(record, dict) else ()
        current_names = [name for name in names if not name.startswith(f"{ARCHIVE_DIRECTORY}/")]
        results = [storage.read_bytes(f"{self.output_directory}/{name}") for name in current_names]
        sizes = [
            storage.list_file_sizes(f"{self.output_directory}/{name}")
            for name in ("datasets", "results")
        ]
        file = parse_sqlite_path(self.store)
        modified_ns = file.stat().st_mtime_ns if file and file.is_file() else None
        return _hash_parts(
            self.inputs, record, *(sorted(s.items()) for s in sizes), modified_ns, *results
        )


def _hash_parts(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()

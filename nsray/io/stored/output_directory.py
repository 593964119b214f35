"""An output directory, in which nsray replaces or deletes only the files in its record."""

import logging
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Self

from nsray.errors import OutputConflictError
from nsray.io.stored import storage
from nsray.io.stored.legacy_output import refuse_legacy_output
from nsray.io.stored.output_record import (
    RECORD_FILE,
    hash_content,
    list_superseded,
    lock_directory,
    read_record,
)

ARCHIVE_DIRECTORY = "superseded"

# Each path, and the patterns of nsray's files in it, as `output_record` defines them
type WorkPaths = Mapping[str, Sequence[str] | None]

logger = logging.getLogger(__name__)


class OutputDirectory:
    """A context manager that locks an output directory and checks it for conflicting files.

    Parameters
    ----------
    output_directory : str or Path
    files : iterable of str
        Result files with fixed names. nsray owns each while its content is as nsray wrote it.
    work : mapping, optional
        The fingerprinted paths that other code writes for `job`, each with the patterns of nsray's
        files in it.
    job : str, default ""
        The name under which the record lists `work`.
    study : str, optional
        The study's name. A directory holds only one study.

    Raises
    ------
    OutputConflictError
        On entry, if the directory is locked, or contains another study or a conflicting file.
    """

    def __init__(
        self,
        output_directory: storage.Location,
        files: Iterable[str],
        work: WorkPaths | None = None,
        job: str = "",
        study: str | None = None,
    ) -> None:
        self.location = storage.normalize_location(output_directory)
        self._files, self._work, self._job, self._study = list(files), work or {}, job, study

    def __enter__(self) -> Self:
        refuse_legacy_output(self.location)
        with ExitStack() as stack:
            stack.enter_context(lock_directory(self.location))
            self._claim_paths()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def write(self, name: str, content: bytes) -> None:
        """Write a result file atomically, unless it already has this content.

        Parameters
        ----------
        name : str
            Relative to the output directory.
        content : bytes

        Raises
        ------
        OutputConflictError
            If the file exists, and nsray did not write it or it was edited.
        """
        old_digest, digest = self._hash_owned_file(name, content), hash_content(content)
        if old_digest != digest:
            # Recorded first, so that nsray owns the file even if the process is interrupted.
            self._record["files"][name] = [old_digest, digest] if old_digest else [digest]
            self._write_record()
            storage.write_bytes(self._resolve_path(name), content)
            if old_digest:
                logger.warning("Replaced %s", self._resolve_path(name))

    @contextmanager
    def stage_files(self, archive_label: str | None = None) -> Iterator[str]:
        """Yield an empty local directory, whose files are written here if the block succeeds.

        Parameters
        ----------
        archive_label : str, optional
            If given, and a file changes, the earlier files are first archived under this label.
        """
        with tempfile.TemporaryDirectory() as draft:
            yield draft
            names = sorted(storage.list_file_sizes(draft))
            if archive_label and any(
                storage.read_bytes(self._resolve_path(name))
                not in (None, Path(draft, name).read_bytes())
                for name in names
            ):
                self._archive_files(names, archive_label)
            for name in names:
                self.write(name, Path(draft, name).read_bytes())

    def replace_directory(self, directory: str, contents: Mapping[str, bytes]) -> None:
        """Archive nsray's files in a subdirectory, and then replace them.

        Parameters
        ----------
        directory : str
            Relative to the output directory. Its last component labels the archive.
        contents : mapping of str to bytes
            The new files by name, in the order in which to write them.
        """
        previous_files = [
            name for name in self._record["files"] if name.startswith(f"{directory}/")
        ]
        self._archive_files(previous_files, PurePosixPath(directory).name)
        for name, content in contents.items():
            self.write(f"{directory}/{name}", content)
        self.delete_files(directory, exclude=[f"{directory}/{name}" for name in contents])

    def list_archives(self, label: str) -> list[str]:
        """List the archives of earlier results.

        Parameters
        ----------
        label : str
            The label under which they were archived.

        Returns
        -------
        list of str
            Their absolute locations.
        """
        paths = list_superseded(self._record)
        return [
            self._resolve_path(path)
            for path in paths
            if path.rpartition("-")[0] == f"{ARCHIVE_DIRECTORY}/{label}"
        ]

    def delete_files(self, directory: str, exclude: Sequence[str]) -> None:
        """Delete nsray's unedited result files in a subdirectory.

        Parameters
        ----------
        directory : str
            Relative to the output directory.
        exclude : sequence of str
            The files to keep, relative to the output directory.
        """
        for name, digests in list(self._record["files"].items()):
            if name.startswith(f"{directory}/") and name not in exclude:
                content = storage.read_bytes(self._resolve_path(name))
                if content is not None and hash_content(content) in digests:
                    storage.delete(self._resolve_path(name))
                    logger.warning("Deleted %s", self._resolve_path(name))
                del self._record["files"][name]
                self._write_record()

    def mark_superseded(self) -> None:
        """Release the paths that this job no longer uses, and log all that are superseded.

        Call it once the job has succeeded. Nothing is deleted.
        """
        for path, entry in self._record["work"].items():
            # A top-level file, such as the MLflow store, has no successor.
            if "/" in path and path not in self._work:
                entry["jobs"] = [job for job in entry["jobs"] if job != self._job]
        self._write_record()
        if paths := [
            p
            for p in map(self._resolve_path, list_superseded(self._record))
            if storage.get_file_type(p)
        ]:
            logger.warning(
                "Superseded, and kept:\n  %s\nTo delete them, run: nsray prune %s",
                "\n  ".join(paths),
                shlex.quote(self.location),
            )

    def _archive_files(self, names: Iterable[str], label: str) -> None:
        """Copy existing files to a directory named by their content, so none is overwritten."""
        contents = {
            PurePosixPath(name).name: content
            for name in sorted(names)
            if (content := storage.read_bytes(self._resolve_path(name))) is not None
        }
        if contents:
            archive = (
                f"{ARCHIVE_DIRECTORY}/{label}-{hash_content(b''.join(contents.values()))[:12]}"
            )
            self._record["work"][archive] = {"jobs": [], "files": None}
            for name, content in contents.items():
                self.write(f"{archive}/{name}", content)
            logger.warning("Copied the earlier %s to %s", label, self._resolve_path(archive))

    def _claim_paths(self) -> None:
        self._record = read_record(self.location)
        if self._study:
            if (recorded_study := self._record["study"]) not in (None, self._study):
                raise OutputConflictError(
                    f"{self.location} holds the study {recorded_study!r}, not {self._study!r}. "
                    "Use another output directory.",
                    path=self.location,
                )
            self._record["study"] = self._study
        for name in (*self._files, *self._work):
            for parent in list(PurePosixPath(name).parents)[-2::-1]:
                if storage.get_file_type(self._resolve_path(str(parent))) == "file":
                    raise self._build_conflict_error(str(parent))
        for path, patterns in self._work.items():
            is_unknown = path not in self._record["work"] and storage.get_file_type(
                self._resolve_path(path)
            )
            if is_unknown and patterns is not None:  # Result files are checked one by one.
                raise self._build_conflict_error(path)
            entry = self._record["work"].setdefault(path, {"jobs": [], "files": patterns})
            entry["jobs"] = sorted({*entry["jobs"], self._job})
        for name in self._files:
            self._hash_owned_file(name)
        self._write_record()

    def _hash_owned_file(self, name: str, new_content: bytes | None = None) -> str | None:
        """Hash a file, if any. Raise if it is foreign and differs from `new_content`."""
        if not (kind := storage.get_file_type(self._resolve_path(name))):
            return None
        content = storage.read_bytes(self._resolve_path(name)) if kind == "file" else None
        recorded_digests = self._record["files"].get(name, ())
        if content is None or (
            content != new_content and hash_content(content) not in recorded_digests
        ):
            raise self._build_conflict_error(name)
        return hash_content(content)

    def _build_conflict_error(self, name: str) -> OutputConflictError:
        is_edited = name in self._record["files"]
        cause = "it has changed since nsray wrote it" if is_edited else "nsray did not write it"
        return OutputConflictError(
            f"{self._resolve_path(name)} is in the way: {cause}. "
            "Move it, or use another directory.",
            path=self._resolve_path(name),
        )

    def _resolve_path(self, name: str) -> str:
        return f"{self.location}/{name}"

    def _write_record(self) -> None:
        storage.write_json(self._resolve_path(RECORD_FILE), self._record)

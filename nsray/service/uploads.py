"""A request's uploads in a private directory: the only files that its names can resolve to."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from nsray.errors import InputError, StorageError
from nsray.io.containers.container_tables import is_container
from nsray.io.eos.compose import is_compose
from nsray.observations.measured.source_names import format_names

_PLAIN_NAME = re.compile(r"(?!\.\.?$)[^/\\:\x00-\x1f]+")
_MAX_NAME_BYTES = 200


@dataclass
class Uploads:
    """A request's stored files, and which of them have been used.

    Parameters
    ----------
    directory : Path
        Holds the files.
    names : list[str]
        The files' names.
    check_cancelled : Callable[[], None]
        Called before each access. It raises to end the job.
    used : dict[str, str]
        Maps each used name to the path by which the request referred to it.
    """

    directory: Path
    names: list[str]
    check_cancelled: Callable[[], None]
    used: dict[str, str] = field(default_factory=dict)

    def get_path(self, name: str) -> Path:
        """Return an upload's path, and mark it and its related files as used.

        Parameters
        ----------
        name : str
            The upload's name.

        Returns
        -------
        Path
            Its path in `directory`.

        Raises
        ------
        InputError
            If there is no such upload.
        """
        self.check_cancelled()
        if name not in self.names:
            available = f", only {format_names(self.names)}" if self.names else ""
            raise InputError(
                f"no file named {name} was sent{available}. Send it with the stars file"
            )
        self.used = {
            file_name: file_name for file_name in self.list_related_files(name)
        } | self.used
        return self.directory / name

    def list_related_files(self, name: str) -> list[str]:
        """List the uploads that are read together with one.

        Parameters
        ----------
        name : str
            The upload's name.

        Returns
        -------
        list[str]
            All unzipped CompOSE files if it is one of them; otherwise only `name`.
        """
        compose_files = [
            file_name for file_name in self.names if is_compose(self.directory / file_name)
        ]
        compose_files = [
            file_name for file_name in compose_files if not file_name.lower().endswith(".zip")
        ]
        return compose_files if name in compose_files else [name]

    def resolve_reference(self, cell: str) -> Path:
        """Resolve a reference to an upload by the last component of its path.

        Parameters
        ----------
        cell : str
            A path, as in the `samples` column. A container's may end in ``:label``.

        Returns
        -------
        Path
            The upload's path, with the label if there is one.

        Raises
        ------
        InputError
            If there is no such upload, or two different paths resolve to it.
        """
        file, _, label = cell.partition(":")
        if not is_container(file):
            file, label = cell, ""
        name = re.split(r"[/\\]", file)[-1]
        if self.used.setdefault(name, file) != file:
            raise InputError(f"{self.used[name]} and {file} would be one upload; rename one")
        return Path(f"{self.get_path(name)}:{label}") if label else self.get_path(name)

    def require_all_used(self) -> None:
        """Raise `InputError` if nothing has referred to some upload."""
        if unused := [name for name in self.names if name not in self.used]:
            raise InputError(
                f"Nothing refers to {format_names(unused)}. Name it in stars, in models, or under "
                "a row's samples."
            )


@contextmanager
def store_uploads(
    files: Mapping[str, bytes], check_cancelled: Callable[[], None]
) -> Iterator[Uploads]:
    """Store files in a temporary directory for the duration of the context.

    Parameters
    ----------
    files : Mapping[str, bytes]
        Contents by file name.
    check_cancelled : Callable[[], None]
        Called before each access. It raises to end the job.

    Yields
    ------
    Uploads
        The stored files.

    Raises
    ------
    InputError
        If a name is not a plain file name. One from the context is raised again without the
        directory's path.
    StorageError
        If a file cannot be written.
    """
    with tempfile.TemporaryDirectory(prefix="nsray-") as root:
        uploads = Uploads(Path(root, "upload"), list(files), check_cancelled)
        uploads.directory.mkdir()
        for name, content in files.items():
            if not _PLAIN_NAME.fullmatch(name) or len(name.encode()) > _MAX_NAME_BYTES:
                raise InputError(f"{name!r} is not a plain file name; rename it.")
            try:
                (uploads.directory / name).write_bytes(content)
            except OSError as error:
                raise StorageError(f"Cannot store the upload {name}: {error.strerror}.") from error
        try:
            yield uploads
        except InputError as error:
            # The client must not see the server's paths.
            prefix = f"{uploads.directory}/"
            path = error.path and error.path.removeprefix(prefix)
            raise InputError(
                str(error).replace(prefix, ""), path=path, line=error.line, column=error.column
            ) from error

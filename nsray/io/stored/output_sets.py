"""An output directory with one set of files, which the next set replaces entirely."""

import logging
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from nsray.io.stored import storage
from nsray.io.stored.output_directory import OutputDirectory
from nsray.io.stored.output_record import hash_content

logger = logging.getLogger(__name__)


class OutputSet(OutputDirectory):
    """An `OutputDirectory` whose sets of files must not mix."""

    def replace(self, contents: dict[str, bytes], pattern: str) -> None:
        """Write a set of files, and delete the rest of the previous set.

        Parameters
        ----------
        contents : dict of str to bytes
            The new files, by relative path.
        pattern : str
            A regular expression that matches the paths of any set.

        Raises
        ------
        OutputConflictError
            If nsray did not write an affected file, or it was edited.
        """
        recorded = self._record["files"]
        stale = [name for name in recorded if name not in contents and re.fullmatch(pattern, name)]
        old_digests = {
            name: self._hash_owned_file(name, contents.get(name)) for name in (*contents, *stale)
        }
        # Recorded first, so that nsray owns each file even if the process is interrupted.
        for name, content in contents.items():
            recorded[name] = [*filter(None, [old_digests[name]]), hash_content(content)]
        self._write_record()
        for name, content in contents.items():
            storage.write_bytes(self._resolve_path(name), content)
        self._delete_files(stale)
        if count := sum(map(bool, old_digests.values())):
            logger.warning("Replaced the %d files of an earlier set in %s", count, self.location)

    def _delete_files(self, names: Iterable[str]) -> None:
        for name in names:
            storage.delete(self._resolve_path(name))
            del self._record["files"][name]
            directory = PurePosixPath(name).parent.name
            if directory and not storage.list_file_sizes(self._resolve_path(directory)):
                storage.delete(self._resolve_path(directory))
        self._write_record()

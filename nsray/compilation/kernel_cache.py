"""Where Numba caches nsray's kernels: one private, checksummed directory for each digest.

Numba's default directory depends on the source's path, which differs for every Ray job. Numba
also loads damaged machine code unchecked, and does not lock its index while it writes.
"""

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numba

from nsray.compilation.kernel_digest import compute_kernel_digest

_NUMBA_LOCATORS = "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator"
_CONFIG_LOCK = threading.Lock()


def compile_with_cache(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    """Apply `numba.njit` to a kernel, with a disk cache if there is a private directory for one.

    Parameters
    ----------
    function : callable
        The kernel's Python function.
    options : dict
        Options for `numba.njit`.

    Returns
    -------
    callable
        The kernel, which is loaded or compiled at the first call with each signature.
    """
    if (root := _find_cache_root()) is None:
        return numba.njit(**options)(function)
    digest = compute_kernel_digest(function, options)
    locator = KernelLocator(root / f"{function.__name__}-{digest[:24]}")
    try:
        locator.repair_cache()
    except OSError:
        return numba.njit(**options)(function)

    with _CONFIG_LOCK:
        KernelLocator.pending[function] = locator
        previous = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = (
            f"{__name__}.{KernelLocator.__name__},{previous or _NUMBA_LOCATORS}"
        )
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = previous

    def call_kernel(*arguments: Any, **keywords: Any) -> Any:
        try:
            return dispatcher(*arguments, **keywords)
        except OSError:  # The kernel is compiled, but the cache is full or read-only.
            return dispatcher(*arguments, **keywords)
        finally:
            if locator.writer_threads:
                locator.finish_write()

    return call_kernel


class KernelLocator:
    """One kernel's cache directory, as a locator for `NUMBA_CACHE_LOCATOR_CLASSES`.

    Numba calls `from_function`, `ensure_cache_path` and the `get_*` methods.

    Parameters
    ----------
    directory : Path
        Its name contains the kernel's digest, so its contents are never stale.
    """

    pending: ClassVar[dict[Callable[..., Any], KernelLocator]] = {}

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.writer_threads: set[int] = set()
        self._checksum_path = directory / "checksum"

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> KernelLocator | None:
        """Return None for any function but nsray's, so that Numba tries its own locators."""
        return cls.pending.pop(function, None)

    def get_cache_path(self) -> str:
        """Return the directory of Numba's index and data files."""
        return str(self.directory)

    def get_source_stamp(self) -> str:
        """Return the value that Numba compares to detect a stale index."""
        return self.directory.name

    def get_disambiguator(self) -> str:
        """Return a constant, since no other function shares the directory."""
        return "0"

    def ensure_cache_path(self) -> None:
        """Lock the directory until `finish_write`. Numba calls this just before it saves."""
        self._lock.acquire()
        self.writer_threads.add(threading.get_ident())
        self.directory.mkdir(exist_ok=True)
        self.repair_cache()

    def finish_write(self) -> None:
        """Record the checksum and release the lock, if the calling thread holds it."""
        if threading.get_ident() in self.writer_threads:
            self.writer_threads.remove(threading.get_ident())
            with suppress(OSError):  # A partial checksum is a mismatch, and so is repaired.
                self._checksum_path.write_bytes(self._compute_checksum())
            self._lock.release(force=True)

    def repair_cache(self) -> None:
        """Delete the kernel's files unless they match the recorded checksum."""
        if not self._is_intact():
            with self._lock:
                if not self._is_intact():  # Another process may have been writing.
                    for path in self.directory.iterdir():
                        path.unlink()

    @functools.cached_property
    def _lock(self) -> Any:
        from filelock import FileLock  # A warm start takes no lock, and skips this import.

        return FileLock(f"{self.directory}.lock")

    def _is_intact(self) -> bool:
        try:
            return self._checksum_path.read_bytes() == self._compute_checksum()
        except OSError:
            return not any(self.directory.glob("*"))

    def _compute_checksum(self) -> bytes:
        checksum = hashlib.sha256()
        for path in sorted(self.directory.glob("*.nb[ic]")):
            checksum.update(path.name.encode() + path.read_bytes())
        return checksum.digest()


def _find_cache_root() -> Path | None:
    """Return the user's cache directory, else one in the package, else None."""
    user_cache = (
        numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    )
    for parent in (user_cache, Path(__file__).with_name("__pycache__")):
        if not os.fspath(parent).startswith("~"):  # A user without a home directory
            root = Path(parent, "nsray-kernels").absolute()
            with suppress(OSError):
                root.mkdir(mode=0o700, parents=True, exist_ok=True)
                if _is_private(root.stat()):
                    return root
    return None


def _is_private(status: os.stat_result) -> bool:
    """Loading a kernel unpickles it, so no other user may have access, whatever the umask."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o077

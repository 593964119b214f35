"""Read a cold CompOSE table (Typel, Oertel and Klähn) from a directory or a zip archive."""

import os
import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.eos.formats import MAX_BYTES
from nsray.io.text.parsed_table import Table
from nsray.io.text.table_reader import build_read_error, parse_table, prefix_errors, read_text

_FILE_NAMES = ("eos.thermo", "eos.nb", "eos.t", "eos.yq", "eos.thermo.ns", "eos.nb.ns")
_MAX_TEMPERATURE = 1.0  # MeV; CompOSE's cold tables are at 0 or 0.1

ComposePath = Path | zipfile.Path


def is_compose(path: Path) -> bool:
    """Test whether a path is to be read as a CompOSE table.

    Parameters
    ----------
    path : Path
        The path.

    Returns
    -------
    bool
        True for a directory, a .zip file, or a file with a CompOSE name such as eos.thermo.
    """
    return os.path.isdir(path) or path.name in _FILE_NAMES or path.suffix.lower() == ".zip"


def read_compose(path: Path) -> tuple[Table, np.ndarray, str]:
    """Read a cold CompOSE table, with p = Q1 n and ε = (Q7 + 1) n m_n.

    Parameters
    ----------
    path : Path
        The directory, any of its CompOSE files, or a zip archive of it.

    Returns
    -------
    table : Table
        The rows of eos.thermo.
    values : ndarray, shape (3, row_count)
        ε and p in MeV/fm³, and n in fm⁻³.
    note : str
        How the table was read.

    Raises
    ------
    InputError
        If a file is missing or malformed, or the table is not of cold matter with leptons.
    """
    with ExitStack() as stack:
        directory: ComposePath = path if os.path.isdir(path) else path.parent
        if path.suffix.lower() == ".zip" and not os.path.isdir(path):
            directory = _open_archive(path, stack)
        is_hot = (directory / "eos.t").exists() and _read_grid(directory / "eos.t")[
            1
        ].max() > _MAX_TEMPERATURE
        # Next to a general-purpose table, the .ns files are its cold β-equilibrium slice.
        is_general = is_hot or (
            (directory / "eos.yq").exists() and len(_read_grid(directory / "eos.yq")[1]) > 1
        )
        prefer_cold_slice = (
            is_general or path.suffix == ".ns" or not (directory / "eos.thermo").exists()
        )
        suffix = ".ns" if prefer_cold_slice and (directory / "eos.thermo.ns").exists() else ""
        if not (directory / f"eos.thermo{suffix}").exists():
            raise FileFormatError(
                "there is no CompOSE eos.thermo here; name the file of the table itself"
            )
        if is_hot and not suffix:
            raise InputError(
                f"eos.t goes above {_MAX_TEMPERATURE:g} MeV, but nsray needs cold matter"
            )
        grid = _read_grid(directory / f"eos.nb{suffix}")
        with prefix_errors(f"eos.thermo{suffix}", path=directory / f"eos.thermo{suffix}"):
            text = read_text(directory / f"eos.thermo{suffix}", MAX_BYTES)
            note = f"Read CompOSE's eos.thermo{suffix}: p = Q1 n and ε = (Q7 + 1) n m_n."
            return *_parse_thermo(text, *grid, cold=bool(suffix)), note


def _open_archive(path: Path, stack: ExitStack) -> zipfile.Path:
    """Return the only directory of a zip archive that has a table, without extracting it."""
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (OSError, zipfile.BadZipFile) as error:
        raise build_read_error(error, path) from error
    names = [name for name in archive.namelist() if PurePosixPath(name).name in _FILE_NAMES[::4]]
    directories = sorted({name[: name.rfind("/") + 1] for name in names})
    if len(directories) > 1:
        raise InputError(
            f"holds several tables ({', '.join(directories[:5])}); unpack it, and name one"
        )
    return zipfile.Path(archive, "".join(directories))


def _parse_thermo(
    text: str, first_index: float, densities: np.ndarray, *, cold: bool
) -> tuple[Table, np.ndarray]:
    first_line, *rows = text.split("\n")
    masses = parse_table(first_line, {})
    # The number of additional quantities may differ between rows.
    table = parse_table("\n".join(["", *(" ".join(row.split()[:10]) for row in rows)]), {})
    neutron_mass = masses.get_finite_column(0)[0]
    if table.width < 10 or not 900 < neutron_mass < 1000:
        raise FileFormatError(
            "expected the nucleon masses, then rows of three indices and Q1 to Q7"
        )
    if masses.width > 2 and masses.get_finite_column(2)[0] != 1:
        raise InputError(
            "its first line says that it has no leptons, but a star's matter has them", line=1
        )
    temperature, index, charge, q1, q7 = map(table.get_finite_column, (0, 1, 2, 3, 9))
    if np.ptp(temperature) or (np.ptp(charge) and not cold):
        raise InputError("T or Y_q varies, but nsray needs cold matter in β equilibrium")
    if (invalid := ~np.isin(index - first_index, np.arange(len(densities)))).any():
        row = invalid.argmax()
        raise table.build_row_error(row, f"eos.nb has no density with the index {index[row]:g}")
    n = densities[(index - first_index).astype(int)]
    return table, np.array([(q7 + 1) * n * neutron_mass, q1 * n, n])


def _read_grid(path: ComposePath) -> tuple[float, np.ndarray]:
    """Read a grid file (first index, last index, values) as its first index and its values."""
    with prefix_errors(path.name, path=path):
        numbers = parse_table(read_text(path, MAX_BYTES), {}).get_finite_column(0)
        if len(numbers) < 3:
            raise FileFormatError("expected a first index, a last index and then the values")
        return numbers[0], numbers[2:]

"""Escaping of user text for Matplotlib, CSV and LaTeX. The HTML template escapes its own input."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from nsray.quantities import SUMMARY_QUANTITIES, get_quantity

_FORMULAS = {
    # A table writes R(2.0), where a figure writes R(2).
    quantity.symbol: re.sub(r"_\{(\d)\}", r"_{\1.0}", quantity.latex)
    for quantity in (
        *SUMMARY_QUANTITIES,
        *map(get_quantity, ("transition_mass", "sound_speed_squared", "lambda_tilde")),
    )
} | {"M☉": r"M_\odot", "c_s": "c_s", "n₀": "n_0", "ln B": r"\ln B"}
_SYMBOLS = {
    "⁻³": "^{-3}", "²": "^2", "³": "^3", "₀": "_0", "☉": r"_\odot", "≤": r"\leq", "≥": r"\geq",
    "±": r"\pm", "−": "-", "<": "<", ">": ">", "|": "|", "ε": r"\varepsilon", "λ": r"\lambda",
    "Λ": r"\Lambda",
} | {
    letter: "\\" + case(unicodedata.name(letter).split()[-1])
    for letters, case in (("αβγδζηθικμνξπρστυφχψω", str.lower), ("ΓΔΘΞΠΣΦΨΩ", str.title))
    for letter in letters
}  # fmt: skip
_LATEX_REPLACEMENTS = (
    {text: f"${formula}$" for text, formula in (_FORMULAS | _SYMBOLS).items()}
    | {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        character: f"{{{character}}}" for character in "[]*`"
    }  # Bare, they could modify a preceding \\.
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
)
_LATEX_TOKEN = re.compile(
    rf"(?<![A-Za-z_])(?:{'|'.join(map(re.escape, _FORMULAS))})(?![A-Za-z_])|⁻³|.", re.DOTALL
)


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, which delimit math in Matplotlib text.

    Parameters
    ----------
    text : str
        Arbitrary text.

    Returns
    -------
    str
        Text that Matplotlib renders verbatim.
    """
    return text.replace("$", r"\$")


def escape_latex(text: str) -> str:
    """Escape text for LaTeX, and typeset nsray's symbols, such as M☉, as math.

    Parameters
    ----------
    text : str
        Arbitrary text. Control characters and runs of whitespace become one space.

    Returns
    -------
    str
        One line of LaTeX source.
    """
    one_line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())
    return _LATEX_TOKEN.sub(lambda match: _LATEX_REPLACEMENTS.get(match[0], match[0]), one_line)


def encode_csv(columns: Mapping[str, Iterable[Any]]) -> bytes:
    """Encode a table as CSV.

    NaN becomes an empty cell, and other floats keep 6 significant digits. Text that a spreadsheet
    would evaluate as a formula is prefixed with an apostrophe.

    Parameters
    ----------
    columns : mapping of str to iterable
        Columns of equal length, by header.

    Returns
    -------
    bytes
        The CSV in UTF-8.
    """
    buffer = io.StringIO()
    cells = (
        [_format_csv_cell(value) for value in (name, *values)] for name, values in columns.items()
    )
    csv.writer(buffer).writerows(zip(*cells, strict=True))
    return buffer.getvalue().encode()


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value

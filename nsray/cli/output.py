"""Results on stdout, as JSON or tables. No printed text is interpreted as markup."""

import codecs
import io
import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_ASCII_SYMBOLS = {
    "☉": "sun", "−": "-", "–": "-", "±": "+/-", "×": "x", "≤": "<=", "≥": ">=", "≈": "~",
    "→": "->", "\N{COMBINING TILDE}": "~", "─": "-",
}  # fmt: skip


def transliterate_output() -> None:
    """Spell out in ASCII what stdout or stderr cannot encode, such as Λ under cp1252."""
    codecs.register_error("transliterate", _handle_encode_error)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="transliterate")


def _handle_encode_error(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_transliterate_character, error.object[error.start : error.end])), error.end


def _transliterate_character(character: str) -> str:
    if character in _ASCII_SYMBOLS:
        return _ASCII_SYMBOLS[character]
    match unicodedata.name(character, "").replace("LAMDA", "LAMBDA").split():
        case ["GREEK", case, "LETTER", name]:
            return name.title() if case == "CAPITAL" else name.lower()
    decomposed = unicodedata.normalize("NFKD", character).replace("−", "-")  # Superscripts
    return decomposed if decomposed.isascii() else ascii(character)[1:-1]


def print_json(result: dict[str, Any]) -> None:
    """Print a result as indented JSON.

    Parameters
    ----------
    result : dict[str, Any]
        JSON-serializable, with no NaN or infinity.
    """
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table without truncating any cell.

    Parameters
    ----------
    header : Sequence[str]
        Column headings.
    rows : Iterable[Sequence[Any]]
        Cells, which are converted with `str`.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    # A narrower console would truncate digits to fit the table.
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)

"""Parse a table's header, and map its columns to quantities and units."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from nsray.errors import FileFormatError
from nsray.io.text.cells import Delimiter, count_numbers, split_cells

COMMENT_MARKS = ("#", "%")
_MAX_HEADING_LENGTH, _MAX_HEADING_COUNT = 80, 500  # These bound the time spent on other text.
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_SIGN = re.compile(r"^[-+](?=[^\W\d])|(?<=\w)[ (\[^{]*[-+][)\]}]?$")  # of -dR, or of R err (+)
_NAME_WITH_UNIT = re.compile(r'"[^"]*"|(?: {0,2}[(\[][^()\[\]]*[)\]]|\S)+')


@lru_cache(maxsize=1024)
def normalize_name(text: str) -> str:
    """Remove case, punctuation and LaTeX from a name or a unit.

    Parameters
    ----------
    text : str
        A name or a unit, such as "MeV/fm^3".

    Returns
    -------
    str
        The form used for comparison, such as "mevfm3".
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub("[\N{SUN}\N{CIRCLED DOT OPERATOR}]|odot", "sun", text)
    text = text.replace("\N{COMBINING TILDE}", "tilde").replace("\N{MINUS SIGN}", "-")
    text = _SIGN.sub(lambda sign: "plus" if "+" in sign[0] else "minus", text)
    return re.sub(r"\\(?:mathrm|rm|text)|^[1#] ?/|[^\w%]|_", "", text)


@dataclass(frozen=True)
class ColumnSpec:
    """The accepted headings and units of one column.

    Attributes
    ----------
    names : str
        Aliases, separated by spaces.
    units : Mapping[str, float]
        The factor that converts each accepted unit to nsray's unit.
    replaces_numbers : bool
        Whether a table with this column may have rows without any number.
    repeatable : bool
        Whether multiple columns may match. The one whose alias is first in `names` is used.
    """

    names: str
    units: Mapping[str, float] = field(default_factory=dict)
    replaces_numbers: bool = False
    repeatable: bool = False

    def has_alias(self, name: str) -> bool:
        """Test whether a name refers to this column.

        Parameters
        ----------
        name : str
            A heading without its unit.

        Returns
        -------
        bool
            True if it equals an alias after normalization.
        """
        return normalize_name(name) in self.alias_ranks

    @cached_property
    def alias_ranks(self) -> dict[str, int]:
        """The index in `names` of each normalized alias."""
        return {normalize_name(name): rank for rank, name in enumerate(self.names.split())}

    def find_unit(self, name: str) -> str | None:
        """Look up a unit by its normalized name.

        Parameters
        ----------
        name : str
            The unit as written in a header.

        Returns
        -------
        str or None
            The key of `units`, or None if none matches.
        """
        return next(
            (unit for unit in self.units if normalize_name(unit) == normalize_name(name)), None
        )


ColumnSchema = Mapping[str, ColumnSpec]


@dataclass(frozen=True)
class Column:
    """A column of a parsed table.

    Attributes
    ----------
    index : int
        The position, counted from 0.
    heading : str
        The heading as written.
    unit : str or None
        The unit, if the heading states one.
    """

    index: int
    heading: str
    unit: str | None = None


def parse_heading(heading: str, schema: ColumnSchema) -> tuple[str, str] | None:
    """Identify the quantity and the unit of a heading such as "R [km]", "radius_km" or "R/km".

    Parameters
    ----------
    heading : str
        The heading.
    schema : ColumnSchema
        The accepted columns by canonical name.

    Returns
    -------
    tuple[str, str] or None
        The canonical name and the normalized unit ("" if none), or None if nothing matches.
    """
    if len(heading) > _MAX_HEADING_LENGTH:
        return None
    # Longer names first, for brackets and underscores may be part of one: sigma(R), R_err.
    splits = [(heading, "", "")] + [
        (heading[: match.start()], match[0], heading[match.end() :])
        for match in reversed(list(re.finditer(r" in |[ _/,(\[]", heading)))
    ]
    for name, separator, suffix in splits:
        in_brackets = separator in ("(", "[") and suffix.endswith((")", "]"))
        for key, spec in schema.items():
            if spec.has_alias(name) and (not separator or in_brackets or spec.find_unit(suffix)):
                return key, normalize_name(suffix)
    return None


def match_columns(headings: Sequence[str], schema: ColumnSchema) -> dict[str, Column]:
    """Map canonical names to the columns of a header, ignoring unrecognized headings.

    Parameters
    ----------
    headings : Sequence[str]
        One heading for each column.
    schema : ColumnSchema
        The accepted columns by canonical name.

    Returns
    -------
    dict[str, Column]
        The matched columns by canonical name.

    Raises
    ------
    FileFormatError
        If two columns match one quantity, or a quantity occurs only with an unknown unit.
    """
    columns: dict[str, Column] = {}
    unknown_units: dict[str, str] = {}
    for index, heading in enumerate(headings):
        if not (parsed := parse_heading(heading, schema)):
            continue
        key, written_unit = parsed
        unit = schema[key].find_unit(written_unit) if written_unit else None
        if written_unit and unit is None and schema[key].units:
            unknown_units[key] = heading
        elif key in columns and schema[key].repeatable:
            ranks = schema[key].alias_ranks
            if ranks.get(normalize_name(heading), 99) < ranks.get(
                normalize_name(columns[key].heading), 99
            ):
                columns[key] = Column(index, heading, unit)
        elif key in columns:
            raise FileFormatError(
                f"the columns {columns[key].heading!r} and {heading!r} could both be the {key}; "
                "rename or remove one",
                column=key,
            )
        else:
            columns[key] = Column(index, heading, unit)
    # An emissivity headed "eps" may accompany the energy density; only its unit differs.
    if unmatched := [key for key in unknown_units if key not in columns]:
        key = unmatched[0]
        raise FileFormatError(
            f"the unit of the column {unknown_units[key]!r} is not one that nsray knows for the "
            f"{key}: {', '.join(schema[key].units)}",
            column=key,
        )
    return columns


def split_headings(line: str, delimiter: Delimiter) -> Iterator[list[str]]:
    """Generate the candidate splits of a header line.

    Headings may contain spaces, and a commented header need not use the rows' delimiter.

    Parameters
    ----------
    line : str
        The header line.
    delimiter : Delimiter
        The delimiter of the rows.

    Returns
    -------
    Iterator[list[str]]
        One list of headings for each candidate.
    """
    text = line.strip(" ").lstrip("".join(COMMENT_MARKS))
    text = re.sub(r"(?i)\b(log_?10) (?=\w)", r"\1_", text)
    for part in dict.fromkeys([text, text.rpartition(":")[2]]):
        if delimiter:
            yield split_cells(part, delimiter)
        if not delimiter or is_comment(line):
            part = re.sub(r"\s\s+|\t", "  ", part.strip())
            yield re.split(r"(?<=[)\]])\s+(?![\s(\[])", part)
            yield re.split(r" *[,;] *|  (?![(\[])", part)
            yield _NAME_WITH_UNIT.findall(part)


def count_recognized_columns(headings: Sequence[str], schema: ColumnSchema) -> int:
    """Count the distinct quantities that a header names.

    Parameters
    ----------
    headings : Sequence[str]
        The candidate headings.
    schema : ColumnSchema
        The accepted columns by canonical name.

    Returns
    -------
    int
        The count; 0 if at least half of the headings are numbers, or there are over 500.
    """
    if len(headings) > _MAX_HEADING_COUNT or 2 * count_numbers(headings) >= len(headings):
        return 0
    return len({parsed[0] for heading in headings if (parsed := parse_heading(heading, schema))})


def parse_units_row(line: str, delimiter: Delimiter, column_count: int) -> list[str] | None:
    """Parse the line below a header as a row of units.

    Parameters
    ----------
    line : str
        The line.
    delimiter : Delimiter
        The delimiter of the rows.
    column_count : int
        The number of headings.

    Returns
    -------
    list[str] or None
        One unit for each heading, or None if the line is not a row of units.
    """
    if is_comment(line) or not delimiter:
        units = _BRACKETED.findall(line)
        if len(units) == column_count and not normalize_name(_BRACKETED.sub("", line)):
            return units
    if is_comment(line):
        return None
    cells = split_cells(line, delimiter)
    if len(cells) >= column_count and sum(map(bool, cells)) > 1 and not count_numbers(cells):
        return [cell.strip("()[]") for cell in cells[:column_count]]
    return None


def is_comment(line: str) -> bool:
    """Test whether a line is a comment.

    Parameters
    ----------
    line : str
        The line.

    Returns
    -------
    bool
        True if it starts with # or %, except for a spreadsheet error value such as #N/A or #DIV/0!.
    """
    line = line.lstrip()
    return line.startswith(COMMENT_MARKS) and not re.match(r"#(N/A|[A-Z/0]{3,5}[!?])", line)

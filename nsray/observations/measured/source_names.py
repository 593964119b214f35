"""Format and compare the names of astronomical sources."""

import re
from collections.abc import Iterable, Sequence

from nsray.observations.measured.row_errors import RowError

DEFAULT_NAME = re.compile(r"star|pulsar|merger|Star \d+")  # Placeholders, not sources


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Join names with commas, truncating a long list.

    Parameters
    ----------
    names : Sequence[str]
        The names.
    max_count : int, default 12
        The number of names to show.

    Returns
    -------
    str
        Such as "a, b and 3 more".
    """
    text = ", ".join(names[:max_count])
    omitted_count = len(names) - max_count
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def require_distinct(names: Iterable[str]) -> None:
    """Reject a source that is listed twice, even as "PSR J0740+6620" and "J0740".

    Parameters
    ----------
    names : Iterable[str]
        The names. Empty ones are ignored.

    Raises
    ------
    RowError
        At the second occurrence of a source.
    """
    names_by_key: dict[str, str] = {}
    for index, name in enumerate(names):
        if not name:
            continue
        key = re.sub(r"^\s*psr|[\s_]", "", name.casefold().replace("\N{MINUS SIGN}", "-"))
        short_key = key[:5] if re.match(r"j\d{4}[-+]", key) else key
        if (
            earlier := names_by_key.get(key)
            or names_by_key.get(short_key)
            or names_by_key.get(f"{key} and more")
        ):
            description = repr(name) if name == earlier else f"{earlier!r}, or {name!r},"
            raise RowError(
                f"{description} is listed twice, so it would count twice. Keep one: a pulsar's "
                "NICER samples already hold its radio mass. If they are two sources, give them "
                "distinct names.",
                row_index=index,
                column="name",
            )
        names_by_key[key] = names_by_key[f"{short_key} and more"] = name

"""The column names of a stars file, and tests for unknown columns that may affect results."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

from nsray.io.text.headers import ColumnSpec, normalize_name
from nsray.quantities import MEASURED_QUANTITIES, QUANTITIES

_QUANTITY_COLUMNS = {
    quantity.name: ColumnSpec(
        f"{quantity.name} {quantity.aliases}", quantity.unit.conversion_factors
    )
    for quantity in (*MEASURED_QUANTITIES, *QUANTITIES["auxiliary"].values())
}
MEASURED_COLUMNS = {
    quantity.name: _QUANTITY_COLUMNS[quantity.name] for quantity in MEASURED_QUANTITIES
}

_ERROR_TOKENS = "error err e sigma sig σ std sd uncertainty unc d delta δ"
_SIDE_TOKENS = {
    "error": "",
    "error_low": "low lower lo down neg minus",
    "error_high": "high upper hi up pos plus",
}


@dataclass(frozen=True)
class _ErrorSpec(ColumnSpec):
    """The error column of a quantity, or one side of it: dM, R_err_up, mass_plus."""

    side: str = ""

    @cached_property
    def alias_ranks(self) -> dict[str, int]:
        token_groups = (self.names, _ERROR_TOKENS, self.side)
        parts = [[normalize_name(token) for token in part.split()] for part in token_groups if part]
        joined = [
            "".join(combination) for order in permutations(parts) for combination in product(*order)
        ]
        signed = [name + sign for name in parts[0] for sign in self.side.split()[-1:]]
        return dict.fromkeys(joined + signed, 0)


STAR_COLUMNS = {
    "name": ColumnSpec("name star_name star pulsar event object source", repeatable=True),
    **MEASURED_COLUMNS,
    **{
        f"{field}_{suffix}": _ErrorSpec(quantity.names, quantity.units, side=side)
        for field, quantity in MEASURED_COLUMNS.items()
        for suffix, side in _SIDE_TOKENS.items()
    },
    **{name: _QUANTITY_COLUMNS[name] for name in QUANTITIES["auxiliary"]},
    "samples": ColumnSpec("samples", replaces_numbers=True),
    "columns": ColumnSpec("columns"),
}

_SIGNIFICANT_HEADING = re.compile(
    r"weight|\bwg?ts?\b|multiplic|likeli|\bprob|redshift|lambda|λ|tidal|deformab|inertia|moi\b"
)
_STAR_HEADING = re.compile(
    r"mass|\bradi[ui]|\b[mr]\d*\b|compactness|chirp|\bcov|confidence|\bc[il]\b"
)
_ERROR_HEADING = re.compile(r"err|sigma|σ|\bunc|\bstd|\b(low|lower|high|upper|plus|minus)\b|±|\+")


def is_significant_heading(heading: str) -> bool:
    """Test whether an unknown heading suggests weights, a redshift or another measurement.

    Parameters
    ----------
    heading : str
        The heading as written.

    Returns
    -------
    bool
        True if it mentions a weight, a likelihood, a redshift, Λ or a moment of inertia.
    """
    return bool(_SIGNIFICANT_HEADING.search(_normalize_heading(heading)))


def can_affect_result(heading: str, *, has_mass_only_row: bool) -> bool:
    """Test whether an unknown numeric column of a stars file could affect the result.

    Parameters
    ----------
    heading : str
        The heading as written. One that starts with "note" is always ignorable.
    has_mass_only_row : bool
        Whether the column has a number in a row whose only measurement is a mass.

    Returns
    -------
    bool
        True if the column must not be ignored.
    """
    normalized = _normalize_heading(heading)
    if normalized.startswith("note"):
        return False
    remainder = re.sub(
        rf"\w*(?:{_ERROR_HEADING.pattern})\w*|[(\[].*|\b(km|msun)\b|[\W\d]", "", normalized
    )
    is_unmatched_error = _ERROR_HEADING.search(normalized) and (has_mass_only_row or not remainder)
    is_inertia = re.match(r"(d|sigma_)?I(?![a-zA-Z])", heading)
    return bool(
        is_significant_heading(heading)
        or _STAR_HEADING.search(normalized)
        or is_unmatched_error
        or is_inertia
    )


def _normalize_heading(heading: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", heading).casefold().strip()

"""Finds the mapped columns among a file's column names."""

import re
from collections.abc import Sequence

from foundation.tables.violations import UnusableFile, Violation, column_fault, quoted, storable

_MAX_NAMES_SHOWN = 20
_NUMBER_OR_TIME = re.compile(r"[-+.]?[0-9][-+.,:/0-9 ETZ]*(UTC|AM|PM)?", re.IGNORECASE)


def column_key(name: str) -> str:
    """Names are compared without case or surrounding space."""
    return name.strip().casefold()


def looks_like_data(cell: str) -> bool:
    return _NUMBER_OR_TIME.fullmatch(cell.strip()) is not None


def locate_columns(names: Sequence[str], columns: Sequence[str]) -> dict[str, int]:
    """The position among `names` of each mapped column, by its key."""
    keys = [column_key(name) for name in names]
    missing = [column for column in dict.fromkeys(columns) if column_key(column) not in keys]
    if missing:
        # A row that holds no mapped name, or holds a number, may be data and must not be quoted.
        is_header = len(missing) < len(set(columns)) and not any(map(looks_like_data, names))
        raise _missing_columns(missing, names if is_header else ())
    for column in columns:
        if keys.count(column_key(column)) > 1:
            raise column_fault(
                column, "duplicate_column", "appears more than once. Rename or remove the others."
            )
    return {key: keys.index(key) for key in map(column_key, columns)}


def _missing_columns(missing: Sequence[str], header: Sequence[str]) -> UnusableFile:
    if header:
        more = ", …" if len(header) > _MAX_NAMES_SHOWN else ""
        remedy = (
            f"Map one of its columns: {', '.join(map(quoted, header[:_MAX_NAMES_SHOWN]))}{more}."
        )
    else:
        remedy = "Check the names in the mapping, and that the file has a header row."

    def describe(columns: Sequence[str]) -> str:
        return f"The file has no column {' or '.join(map(quoted, columns))}. {remedy}"

    violations = [
        Violation(None, storable(column), "missing_column", describe([column]))
        for column in missing
    ]
    return UnusableFile("missing_column", describe(missing[:_MAX_NAMES_SHOWN]), violations)

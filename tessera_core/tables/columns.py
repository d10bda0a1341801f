"""Finds the mapped columns among a file's column names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher
from typing import Any

from tessera_core.remedies import Remedy
from tessera_core.tables.violations import UnusableFile, Violation, column_fault, quoted, storable

_MAX_NAMES_SHOWN = 20
_MOST_NEAR_NAMES = 3
_LEAST_LIKENESS = 0.6
_NUMBER_OR_TIME = re.compile(r"[-+.]?[0-9][-+.,:/0-9 ETZ]*(UTC|AM|PM)?", re.IGNORECASE)

_SIGNS = "*×"


def column_key(name: str) -> str:
    """Names are compared without case or surrounding space."""
    return name.strip().casefold()


def looks_like_data(cell: str) -> bool:
    return _NUMBER_OR_TIME.fullmatch(cell.strip()) is not None


class MissingColumns(UnusableFile):
    """`unmapped` are the file's other columns, where its header is sure to be one."""

    def __init__(self, missing: Sequence[str], header: Sequence[str], unmapped: list[str]) -> None:
        if header:
            more = ", …" if len(header) > _MAX_NAMES_SHOWN else ""
            shown = ", ".join(map(quoted, header[:_MAX_NAMES_SHOWN]))
            hint = f"Map one of its columns: {shown}{more}."
        else:
            hint = "Check the names in the mapping, and that the file has a header row."

        def describe(columns: Sequence[str]) -> str:
            return f"The file has no column {' or '.join(map(quoted, columns))}. {hint}"

        violations = [
            Violation(None, storable(column), "missing_column", describe([column]))
            for column in missing
        ]
        super().__init__("missing_column", describe(missing[:_MAX_NAMES_SHOWN]), violations)
        self.missing, self.unmapped = missing, unmapped


@contextmanager
def offering_near_names(roles: Mapping[str, Any]) -> Iterator[None]:
    """Gives a refusal for missing columns its remedies, in terms of the mapping that named them."""
    try:
        yield
    except MissingColumns as error:
        error.remedies += near_name_remedies(roles, error.missing, error.unmapped)
        raise


def near_name_remedies(
    roles: Mapping[str, Any], missing: Collection[str], unmapped: Sequence[str]
) -> Iterator[Remedy]:
    """For the roles that name a column or a list of them."""
    for role, given in roles.items():
        names = given if isinstance(given, list) else [given]
        lost = [each for each in names if isinstance(each, str) and each in missing]
        # One setting names all of a role's columns, so each remedy has to mend them all.
        for nearest in zip(*(_near_names(each, unmapped) for each in lost), strict=False):
            swaps = dict(zip(lost, nearest, strict=True))
            words = " and ".join(f"{quoted(new)} for {quoted(old)}" for old, new in swaps.items())
            mended = [swaps.get(each, each) for each in names]
            yield Remedy(role, f"Take {words}", {role: mended if names is given else mended[0]})


def _near_names(column: str, names: Sequence[str]) -> list[str]:
    """The names most like the column's, or else all of them, if they are few."""

    def likeness(name: str) -> float:
        first, second = (re.sub(r"[\W_]", "", column_key(each))[:80] for each in (column, name))
        is_part = bool(first and second) and (first in second or second in first)
        return max(SequenceMatcher(None, first, second).ratio(), _LEAST_LIKENESS * is_part)

    near = sorted(
        (each for each in names if likeness(each) >= _LEAST_LIKENESS), key=likeness, reverse=True
    )
    return near[:_MOST_NEAR_NAMES] or (list(names) if len(names) <= _MOST_NEAR_NAMES else [])


def locate_columns(names: Sequence[str], columns: Sequence[str]) -> dict[str, int]:
    """The position among `names` of each mapped column, by its key."""
    keys = [column_key(name) for name in names]
    missing = [column for column in dict.fromkeys(columns) if column_key(column) not in keys]
    if missing:
        # A row that holds no mapped name, or holds a number, may be data and must not be quoted.
        is_header = len(missing) < len(set(columns)) and not any(map(looks_like_data, names))
        header = names if is_header else ()
        taken = {
            "",
            *map(column_key, columns),
            *(key for key, uses in Counter(keys).items() if uses > 1),
        }
        unmapped = [storable(name.strip()) for name in header if column_key(name) not in taken]
        raise MissingColumns(missing, header, unmapped)
    for column in columns:
        if keys.count(column_key(column)) > 1:
            raise column_fault(
                column, "duplicate_column", "appears more than once. Rename or remove the others."
            )
    return {key: keys.index(key) for key in map(column_key, columns)}


def may_be_product(value: str) -> bool:
    return any(sign in value[1:-1] for sign in _SIGNS)


def factors(value: str, column_names: Iterable[str]) -> list[str]:
    """The one or two columns that it stands for. Names may hold a sign too, as `*Quantity` does."""
    keys = set(map(column_key, column_names)) - {""}
    halves = (
        [value[:place].strip(), value[place + 1 :].strip()]
        for place, sign in enumerate(value)
        if sign in _SIGNS
    )
    readings = [[value], *(pair for pair in halves if all(pair))]
    # Where no reading fits, the nearest lets the reader name the column that is missing.
    return max(readings, key=lambda names: sum(column_key(n) in keys for n in names) / len(names))

"""An amount as one column times another, written `Quantity*UnitPrice`."""

from collections.abc import Iterable

from tessera_core.tables.columns import column_key

_SIGNS = "*×"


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

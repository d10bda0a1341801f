"""Which columns of events are amounts, and which joins an order's lines."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tessera_core.roles import Candidates
from tessera_core.tables import column_names as names
from tessera_core.tables.column_names import is_named, named, not_named
from tessera_core.tables.preview import Profile
from tessera_core.tables.table import Table

_SHORTEST_CODE = 5
_LEAST_CODE = 1000
# A till stamps a long order's last lines a minute after its first.
_MOST_ORDERS_AT_TWO_TIMES = 0.01


def amount_columns(columns: Sequence[Profile], entities: Sequence[Profile] = ()) -> list[Profile]:
    """Numbers that can be added up, those that vary and are named like amounts first."""
    others = not_named(columns, names.AN_ID, names.AN_INDEX, names.AN_ORDER_ID, names.ANY_TIME)
    numbers = [e for e in others if e.is_numeric and e.is_readable and not _is_a_deduction(e)]
    plain = [each for each in numbers if is_plainly_an_amount(each)]
    unnamed = [
        each
        for each in not_named(numbers, names.A_CODE, names.AN_AMOUNT)
        if not (_holds_codes(each) or any(_describes(each, entity) for entity in entities))
    ]
    return sorted(plain + unnamed, key=lambda each: len(each.distinct) < 2)


def is_plainly_an_amount(column: Profile) -> bool:
    """`sku_price` is, and `price_code` is not."""
    last_word = replace(column, name=names.words(column.name).rpartition(" ")[2])
    return is_named(column, names.AN_AMOUNT) and not is_named(last_word, names.A_CODE)


def quantity_and_price(amounts: Sequence[Profile]) -> tuple[Profile, Profile] | None:
    """The factors of a line's amount, where no column has it."""
    quantities, prices = named(amounts, names.A_QUANTITY), named(amounts, names.A_UNIT_PRICE)
    totals = not_named(named(amounts, names.A_TOTAL), names.A_UNIT_PRICE)
    are_factors = len(quantities) == len(prices) == 1 and not totals
    return (quantities[0], prices[0]) if are_factors else None


def order_ids(columns: Sequence[Profile]) -> list[Profile]:
    """Those whose names say that they number orders, which `Trial` puts to the test."""
    found = named(columns, names.AN_ORDER_ID)
    if named(columns, names.A_LINE_ITEM):  # Shopify calls an order's number its name.
        found += [each for each in columns if each.key == "name"]
    found = found or [each for each in named(columns, names.A_SALE_ID) if not each.counts_rows]
    return [
        each
        for each in found
        if each.is_readable and each.kind != "time" and not (each.has_fractions or each.has_classes)
    ]


def event_ids(
    columns: Sequence[Profile], entity: Profile, time: Profile, *, must_repeat: bool = False
) -> Candidates:
    """As far as the first rows show."""
    found = []
    for each in order_ids(columns):
        if len(each.cells) == len(entity.cells) == len(time.cells) and not each.counts_rows:
            rows = _order_rows(entity.cells, time.cells, each.cells)
            if _is_at_one_time(rows) and (not must_repeat or rows["line"].is_duplicated().any()):
                found.append(each)
    return Candidates(found)


@dataclass
class Trial:
    """Reads every row of the columns that the first rows suggest, since any row can refuse one."""

    entity: str
    time: str
    amounts: list[str]
    orders: list[str]
    largest_amount: float
    unsound: set[str] = field(default_factory=set)
    _lines: dict[str, list[pl.Series]] = field(default_factory=dict)  # hashes, by order column

    @property
    def columns(self) -> list[str]:
        return [self.entity, *([self.time] if self.orders else []), *self.amounts, *self.orders]

    def look(self, part: Table, kept: pl.Series) -> None:
        """`kept` marks the rows that are events."""
        for column in self.amounts:
            numbers = part.numbers(column, allow_empty=True)
            is_too_large = (numbers.filter(kept).abs() > self.largest_amount).any()
            if is_too_large or _has_faults(part, column, numbers, kept):
                self.unsound.add(column)
        if not self.orders:
            return
        entities, times = part.text(self.entity), part.text(self.time)
        # By day, since another export may spell a time otherwise, or drop its seconds.
        days = part.times(self.time, timezone="UTC").dt.date().cast(pl.String).fill_null(times)
        for column in self.orders:
            ids = part.entity_ids(column, allow_empty=True)
            rows = _order_rows(entities, times, ids, kept)
            if _has_faults(part, column, ids, kept) or not _is_at_one_time(rows):
                self.unsound.add(column)
            lines = _order_rows(entities, days, ids, kept)["line"]
            self._lines.setdefault(column, []).append(lines)

    def repeats(self, order: str) -> bool:
        """Whether an order has several lines, or is in several files."""
        lines = pl.concat(self._lines.get(order) or [pl.Series(dtype=pl.UInt64)])
        return order not in self.unsound and lines.n_unique() < len(lines)


def _has_faults(part: Table, column: str, values: pl.Series, kept: pl.Series) -> bool:
    unread = values.is_null() & kept
    return unread.any() and (unread & ~part.empty_cells(column)).any()


def _order_rows(
    entity: pl.Series, time: pl.Series, ids: pl.Series, kept: pl.Series | bool = True
) -> pl.DataFrame:
    """A hash of each row's entity and order, and one of those with its time."""
    rows = pl.DataFrame({"entity": entity, "time": time, "id": ids})
    order = pl.col("entity").hash(1) ^ pl.col("id").hash(2)
    return rows.filter(ids.is_not_null() & kept).select(
        order=order, line=order ^ pl.col("time").hash(3)
    )


def _is_at_one_time(rows: pl.DataFrame) -> bool:
    """An order's lines are, whereas the renewals that share a subscription's number are not."""
    return rows["line"].n_unique() <= rows["order"].n_unique() * (1 + _MOST_ORDERS_AT_TWO_TIMES)


def _is_a_deduction(column: Profile) -> bool:
    """Some tills write fees and discounts below zero, which would make every sale seem a refund."""
    below, above = (column.numbers < 0).sum(), (column.numbers > 0).sum()
    return below > above and not is_named(column, names.A_TOTAL, names.A_QUANTITY)


def _describes(column: Profile, entity: Profile) -> bool:
    """Whether it is a long whole number that never changes for an entity, as a postcode is."""
    if column.has_fractions or column.has_classes or len(column.cells) != len(entity.cells):
        return False
    rows = pl.DataFrame({"entity": entity.cells, "number": column.numbers}).drop_nulls()
    is_long = 2 * (rows["number"] >= _LEAST_CODE).sum() > rows.height
    entities = rows["entity"].n_unique()
    return is_long and rows.n_unique() == entities < 0.9 * rows.height


def _holds_codes(column: Profile) -> bool:
    """A leading zero or plus, or one long width, gives a code away."""
    cells = column.filled
    if column.counts_rows or cells.str.contains(r"^(0[0-9]+|\+[0-9 ]+)$").any():
        return True
    widths = cells.str.len_bytes().unique()
    is_fixed = len(widths) == 1 and widths[0] >= _SHORTEST_CODE and len(column.distinct) > 1
    return is_fixed and cells.str.contains("^[0-9]+$").all()

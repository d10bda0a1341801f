"""A file of cases, read into what a run keeps of it: ids, groups and results, but no other text."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import polars as pl

from foundation.tables.columns import column_key
from foundation.tables.layout import Limits
from foundation.tables.reader import Table, read_every_column
from foundation.tables.violations import Violation, column_fault, unsupported_type
from suites.metrics import CASE_ID, ERROR, EXCLUDED, GROUP_ID, LATENCY, LONGEST_NAME, Column

_RESERVED = (CASE_ID, GROUP_ID, ERROR, EXCLUDED)
_NO_ERROR = ("false", "f", "no", "n", "0", "0.0", "0.00", "{}", "[]")
_TOTALS = ("total", "totals", "grand total", "subtotal", "average", "mean")


@dataclass(frozen=True)
class Cases:
    """Rows are in id order. A metric's column is null wherever the case has no result."""

    frame: pl.DataFrame
    columns: list[Column]

    def values(self, key: str) -> pl.Series | None:
        name = _stored_name(key)
        return self.frame[name] if name in self.frame.columns else None

    def without(self, ids: list[str]) -> "Cases":
        is_named = pl.col(CASE_ID).is_in(ids) | pl.col(GROUP_ID).is_in(ids).fill_null(False)
        return Cases(self.frame.filter(~is_named), self.columns)

    @property
    def ids(self) -> pl.Series:
        return pl.concat([self.frame[CASE_ID], self.frame[GROUP_ID].drop_nulls()])

    @property
    def fingerprint(self) -> str:
        """Of the content, whatever the file's format and the order of its rows and columns."""
        digest = hashlib.sha256()
        for name in sorted(self.frame.columns):
            column = self.frame[name]
            digest.update(f"{len(name)}:{name}:{len(column)}:".encode())
            if column.dtype == pl.String:
                text = column.fill_null("")
                digest.update(text.str.len_bytes().to_numpy().astype("<u4").data)
                digest.update(text.str.join("").item().encode())
            else:
                # Infinity, since no result is one and a NaN has many spellings in bits.
                numbers = column.cast(pl.Float64).fill_null(float("inf"))
                digest.update(numbers.to_numpy().astype("<f8").data)
        return digest.hexdigest()


def read_cases(data: bytes, *, file_format: str, limits: Limits) -> Cases:
    """Raises UnusableFile. A column that holds no results, such as a prompt, is set aside."""
    table, read = read_every_column(
        data, file_format=file_format, required=[CASE_ID], limits=limits
    )
    names = {column_key(name): name for name in read}
    for name in table.column_names:
        if column_key(name) in _RESERVED and column_key(name) not in names:
            raise unsupported_type(name)

    no_row = pl.repeat(False, table.row_count, eager=True)
    frame = pl.DataFrame(
        {
            CASE_ID: table.entity_ids(names[CASE_ID]),
            GROUP_ID: table.entity_ids(names[GROUP_ID], allow_empty=True)
            if GROUP_ID in names
            else pl.repeat(None, table.row_count, dtype=pl.String, eager=True),
            ERROR: _has_error(table, names[ERROR]) if ERROR in names else no_row,
            EXCLUDED: _is_excluded(table, names[EXCLUDED]) if EXCLUDED in names else no_row,
        }
    )
    order = _id_order(table, frame[CASE_ID], names[CASE_ID])
    if file_format == "csv":
        _flag_totals(table, frame[CASE_ID], names[CASE_ID])
    table.ignore(frame[ERROR] | frame[EXCLUDED])
    columns, results = [], []
    for key, name in names.items():
        if key in _RESERVED or not (name.isprintable() and len(name) <= LONGEST_NAME):
            continue
        values = table.measurements(name)
        if isinstance(values, Violation):
            place = f"Row {values.row:,}: " if values.row else ""
            columns.append(Column(name=name, kind="other", fault=place + values.message))
            continue
        if not values.count():
            columns.append(Column(name=name, kind="empty"))
            continue
        if key == LATENCY:
            message = "A latency cannot be negative. Leave an unknown one empty."
            table.flag(values < 0, column=name, reason="negative_latency", message=message)
        columns.append(Column(name=name, kind="score" if key == LATENCY else _kind_of(values)))
        results.append(values.alias(_stored_name(key)))
    table.raise_violations()
    return Cases(frame.hstack(results)[order], columns)


def _stored_name(key: str) -> str:
    """Prefixed, since polars takes some names for patterns."""
    return f"metric:{key}"


def _kind_of(values: pl.Series) -> Literal["rate", "score"]:
    return "rate" if ((values == 0) | (values == 1)).all() else "score"


def _has_error(table: Table, column: str) -> pl.Series:
    """Cell by cell, and not as a verdict, which would take `failed` for false."""
    return ~table.empty_cells(column) & ~table.cells_among(column, _NO_ERROR)


def _is_excluded(table: Table, column: str) -> pl.Series:
    flags = table.measurements(column)
    if isinstance(flags, Violation) or _kind_of(flags) != "rate":
        row = flags.row if isinstance(flags, Violation) else None
        raise column_fault(
            column,
            "invalid_outcome",
            f"must be true, false or empty{f', and row {row:,} is not' if row else ''}. "
            "Keep the reason for an exclusion in another column.",
        )
    return (flags == 1).fill_null(False)


def _flag_totals(table: Table, ids: pl.Series, column: str) -> None:
    """A spreadsheet's totals would count as one case with enormous results."""
    if (ids[-1] or "").casefold().rstrip(":") in _TOTALS:
        is_last = pl.int_range(len(ids), eager=True) == len(ids) - 1
        message = "The last row looks like totals. Remove it or, if it is a case, move it up."
        table.flag(is_last, column=column, reason="totals_row", message=message)


def _id_order(table: Table, ids: pl.Series, column: str) -> pl.Series:
    # By two keys, polars sorts their packed bytes, which is three times as fast as by text alone.
    order = ids.to_frame("id").with_row_index().select(pl.arg_sort_by("id", "index")).to_series()
    ascending = ids.gather(order)
    if (ascending == ascending.shift()).any():

        def message(row: int) -> str:
            first = (ids == ids[row - 1]).arg_true()[0] + 1
            return f"Row {first:,} has this case id too. Give each case one row."

        repeated = ~ids.is_first_distinct() & ids.is_not_null()
        table.flag(repeated, column=column, reason="duplicate_case_id", message=message)
    return order

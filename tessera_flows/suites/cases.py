"""A file of cases, read into what a run keeps of it: ids, groups and results, but no other text."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from tessera_core.tables.cells import null_where
from tessera_core.tables.columns import column_key
from tessera_core.tables.layout import Limits
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile, Violation, column_fault, unsupported_type
from tessera_flows.suites.case_file import CaseFile, digests
from tessera_flows.suites.errors import error_words, marked_errors
from tessera_flows.suites.identifying import check_repeats, choose_id, holds_ids
from tessera_flows.suites.metrics import (
    CASE_ID,
    CONTENT,
    ERROR,
    EXCLUDED,
    EXCLUDED_BY_RESULT,
    GROUP_ID,
    LATENCY,
    LONGEST_NAME,
    RunColumn,
)
from tessera_flows.suites.tools import open_run

_RESERVED = (CASE_ID, GROUP_ID, ERROR, EXCLUDED)
_OPTIONS = {"id_column", "where"}
_PLAIN_NUMBERS = " Save the file with commas between cells, decimal points and no thousands marks."
_TOO_UNLIKELY = 0.001

# By column: its results, or why it has none.
_Results = dict[str, pl.Series | Violation]


@dataclass(frozen=True)
class Cases:
    """Rows are in id order. A metric's column is null wherever the case has no result."""

    frame: pl.DataFrame
    columns: list[RunColumn]
    id_column: str
    row_count: int | None  # of the file, that the cases were made from

    def values(self, key: str) -> pl.Series | None:
        name = _stored_name(key)
        return self.frame[name] if name in self.frame.columns else None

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


def read_cases(
    data: bytes,
    *,
    file_format: str,
    limits: Limits,
    id_column: str = "",
    where: Sequence[Mapping[str, Any]] = (),
) -> Cases:
    """Raises UnusableFile. A column that holds no results, such as a prompt, is set aside."""
    try:
        file = open_run(data, file_format=file_format, limits=limits, id_column=id_column)
        return _cases_in(file, id_column, where)
    except UnusableFile as error:
        # The reader's own remedies are options of other kinds of file.
        error.remedies = [each for each in error.remedies if each.settings.keys() <= _OPTIONS]
        raise


def _cases_in(file: CaseFile, id_column: str, where: Sequence[Mapping[str, Any]]) -> Cases:
    table, names = file.table, file.names
    for name in table.column_names:
        if column_key(name) in _RESERVED and column_key(name) not in names:
            raise unsupported_type(name)
    id_column = choose_id(file, id_column)
    file.select(where)
    ids = table.entity_ids(id_column)
    groups = table.entity_ids(names[GROUP_ID], allow_empty=True) if GROUP_ID in names else None
    excluded = _is_excluded(table, names[EXCLUDED]) if EXCLUDED in names else False
    frame = ids.to_frame(CASE_ID).with_columns(
        pl.lit(groups, pl.String).alias(GROUP_ID), pl.lit(excluded).alias(EXCLUDED)
    )
    if CONTENT in names:
        frame = frame.with_columns(digests(table.text(names[CONTENT])).alias(CONTENT))
    table.flag_totals(id_column)
    order = _id_order(frame[CASE_ID], file.rows)
    ascending = frame[CASE_ID].gather(order)
    has_repeats = (ascending == ascending.shift()).any()
    if has_repeats:
        check_repeats(file, frame[CASE_ID], id_column)

    measured = [
        name
        for key, name in names.items()
        if key not in {*_RESERVED, CONTENT, column_key(id_column), *file.not_results}
        and name.isprintable()
        and len(name) <= LONGEST_NAME
        and not holds_ids(table, name)
    ]
    if _follow_results(table, frame[EXCLUDED], measured):
        frame = frame.with_columns(frame[EXCLUDED].alias(EXCLUDED_BY_RESULT))
    table.ignore(frame[EXCLUDED])
    results, errors = _read_results(file, measured, file.rows & ~frame[EXCLUDED])
    table.raise_violations()

    frame = frame.with_columns(
        pl.any_horizontal(False, *errors.values()).alias(ERROR),
        *(
            values.alias(_stored_name(column_key(name)))
            for name, values in results.items()
            if isinstance(values, pl.Series) and values.count()
        ),
    )[order]
    cases = Cases(_averaged(frame) if has_repeats else frame, [], id_column, len(order))
    for name, values in results.items():
        column = _describe(name, values, cases.values(column_key(name)), file)
        cases.columns.append(column | {"marks_errors": True} if name in errors else column)
    return cases


def _read_results(
    file: CaseFile, measured: list[str], counted: pl.Series
) -> tuple[_Results, dict[str, pl.Series]]:
    """The results, null where a case ended in an error, and those cases by the column that says."""
    table = file.table
    errors = marked_errors(file, measured, counted)
    # A column that only flags errors is a rate of them, and keeps its results.
    flags = {name: table.measurements(name) for name, rows in errors.items() if name in measured}
    flags = {name: each for name, each in flags.items() if _flags(each, errors[name])}
    for rows in errors.values():
        table.ignore(rows)
    results = {name: table.measurements(name) for name in measured}
    for name, fault in results.items():
        row = fault.row if isinstance(fault, Violation) else None
        if row and (spoilt := error_words(table, name, row, counted)) is not None:
            errors[name] = spoilt | errors.get(name, False)
            table.ignore(spoilt)
    if errors:
        has_error = pl.select(pl.any_horizontal(*errors.values())).to_series()
        results = {
            name: table.measurements(name)
            if isinstance(each, Violation)
            else null_where(has_error, each)
            for name, each in results.items()
        }
    latency = results.get(file.names.get(LATENCY, ""))
    if isinstance(latency, pl.Series):
        message = "A latency cannot be negative. Leave an unknown one empty."
        table.flag(
            latency < 0, column=file.names[LATENCY], reason="negative_latency", message=message
        )
    return results | flags, errors


def _flags(values: pl.Series | Violation, rows: pl.Series) -> bool:
    return isinstance(values, pl.Series) and (values == rows.cast(pl.Float64)).all()


def _describe(
    name: str, read: pl.Series | Violation, kept: pl.Series | None, file: CaseFile
) -> RunColumn:
    if isinstance(read, Violation):
        place = f"Row {read.row:,}: " if read.row else ""
        way = _PLAIN_NUMBERS if read.reason == "ambiguous_number" else ""
        return RunColumn(name=name, kind="other", fault=place + read.message + way)
    if kept is None:
        return RunColumn(name=name, kind="empty")
    if column_key(name) == LATENCY:
        return RunColumn(name=name, kind="score")
    kind = _kind_of(kept)
    if kind == "score" and (name in file.grades or _kind_of(read) == "rate"):
        return RunColumn(name=name, kind=kind, is_share=True)
    return RunColumn(name=name, kind=kind)


def _averaged(frame: pl.DataFrame) -> pl.DataFrame:
    """Attempts at one case are not independent, so they count once. Any gap leaves it missing."""
    results = pl.col(pl.Float64)
    return frame.group_by(CASE_ID, maintain_order=True).agg(
        pl.col(pl.String).exclude(CASE_ID).min(),
        pl.col(pl.Boolean).any(),
        pl.when(results.null_count() == 0).then(results.sort().mean()),
    )


def _follow_results(table: Table, excluded: pl.Series, measured: list[str]) -> bool:
    """Whether the excluded cases all have one verdict, which chance would hardly give them."""
    for name in measured if excluded.any() else ():
        values = table.measurements(name)
        if isinstance(values, pl.Series) and _kind_of(values) == "rate":
            theirs = values.filter(excluded).drop_nulls()
            if theirs.n_unique() == 1:
                share = (values == theirs[0]).sum() / values.count()
                if share ** len(theirs) < _TOO_UNLIKELY:
                    return True
    return False


def _id_order(ids: pl.Series, rows: pl.Series) -> pl.Series:
    # By two keys, polars sorts their packed bytes, which is three times as fast as by text alone.
    order = ids.to_frame("id").with_row_index().select(pl.arg_sort_by("id", "index")).to_series()
    return order if rows.all() else order.filter(rows.gather(order))


def _stored_name(key: str) -> str:
    """Prefixed, since polars takes some names for patterns."""
    return f"metric:{key}"


def _kind_of(values: pl.Series) -> Literal["rate", "score"]:
    return "rate" if ((values == 0) | (values == 1)).all() else "score"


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

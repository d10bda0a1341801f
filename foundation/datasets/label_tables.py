"""Targets from a table of outcomes: one row for each entity and time."""

from collections.abc import Sequence

import polars as pl

from foundation.datasets.models import Label, SourceFile
from foundation.jobs.failures import JobFailure
from foundation.tables.reader import Table
from foundation.tables.violations import MAX_LISTED_VIOLATIONS, UnusableFile
from foundation.uploads.reading import read_upload


def read_targets(label: Label, files: Sequence[SourceFile]) -> pl.DataFrame:
    """`entity`, `time` and `value` (null when empty), distinct and in that order."""
    rows = pl.concat(
        _read_rows(label, file).with_row_index("row", offset=1).with_columns(file=pl.lit(index))
        for index, file in enumerate(files)
    )
    # An empty value sorts last, so a row that has the value stands for the target.
    rows = rows.sort("entity", "time", pl.col("value").is_null(), maintain_order=True)
    repeat = (pl.col("entity") == pl.col("entity").shift()) & (
        pl.col("time") == pl.col("time").shift()
    )
    conflicts = rows.with_columns(
        other_row=pl.col("row").shift(), other_file=pl.col("file").shift()
    ).filter(repeat & (pl.col("value") != pl.col("value").shift()))
    if conflicts.height:
        raise _conflict(label, conflicts, files)
    return rows.filter(~repeat.fill_null(False)).select("entity", "time", "value")


def _read_rows(label: Label, file: SourceFile) -> pl.DataFrame:
    id_column = label.definition["entity_id_column"]
    time_column = label.definition["observed_at_column"]
    value_column = label.definition["value_column"]
    try:
        table = read_upload(file.upload, [id_column, time_column, value_column], layout=file.layout)
        columns = {
            "entity": table.entity_ids(id_column),
            "time": table.times(time_column, **label.source.options),
            "value": _values(label, table, value_column),
        }
        table.raise_violations()
    except UnusableFile as error:
        where = {"label": label.id, "upload_id": file.upload_id}
        raise JobFailure.of_file(error, details=where) from None
    return pl.DataFrame(columns)


def _values(label: Label, table: Table, column: str) -> pl.Series:
    if label.task == Label.Task.MULTICLASS:
        return table.classes(column)
    if label.task == Label.Task.REGRESSION:
        return table.numbers(column, allow_empty=True)
    positive = None if label.positive_value is None else str(label.positive_value)
    return table.binary_outcomes(column, positive_value=positive)


def _conflict(label: Label, conflicts: pl.DataFrame, files: Sequence[SourceFile]) -> JobFailure:
    listed = conflicts.sort("file", "row").head(MAX_LISTED_VIOLATIONS)
    return JobFailure(
        "conflicting_labels",
        f"The label {label.name!r} has two different values for one entity at one time. "
        "Keep the right row, and upload the table to a new source.",
        violations=[
            {
                "row": row["row"],
                "column": label.definition["value_column"],
                "reason": "conflicting_labels",
                "message": f"Row {row['row']} of {files[row['file']].upload_id} disagrees with "
                f"row {row['other_row']} of {files[row['other_file']].upload_id}.",
            }
            for row in listed.iter_rows(named=True)
        ],
        violation_count=conflicts.height,
        details={"label": label.id},
    )

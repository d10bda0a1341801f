"""Targets from a table of outcomes: one row for each entity and time."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from tessera_core.datasets.models import Label, SourceFile
from tessera_core.datasets.target_sets import (
    FEATURE_PREFIX,
    SLICE_PREFIX,
    TARGET_COLUMNS,
    TIME,
    WEIGHT,
    WORTH,
    stored_name,
)
from tessera_core.datasets.weighing import read_numbers_of
from tessera_core.entities.tombstones import living_ids
from tessera_core.jobs.failures import JobFailure
from tessera_core.tables.columns import column_key
from tessera_core.tables.id_order import in_id_order
from tessera_core.tables.outcomes import comparable
from tessera_core.tables.table import Table
from tessera_core.tables.violations import MAX_LISTED_VIOLATIONS, UnusableFile
from tessera_core.uploads.reading import read_upload

Columns = dict[str, str]  # The file's name for each, by its name among the targets.

_HOW_TO_CORRECT = (
    "To correct a file, withdraw its upload and add another. To change a column or an option, "
    "create a new label or source."
)


def read_targets(label: Label, files: Sequence[SourceFile]) -> tuple[pl.DataFrame, list[str]]:
    """Distinct, ordered targets (`value` is null when empty), and all the files' column names."""
    features = _by_stored_name(FEATURE_PREFIX, label.definition.get("feature_columns", ()))
    slices = _by_stored_name(SLICE_PREFIX, label.slice_columns)
    frames, names = [], []
    for number, file in enumerate(files):
        if file.row_count:  # Deletions can leave a file with no rows.
            frame, own_names = _read_rows(label, file, features, slices)
            frames.append(frame.with_columns(file=number))
            names += own_names
    if not frames:
        return pl.DataFrame(schema={"entity": pl.String, "time": TIME, "value": pl.Float64}), []
    others = [*features, *slices, *(each for each in (WEIGHT, WORTH) if each in frames[0])]
    _require_one_kind_of_feature(label, features, frames)
    rows = pl.concat(frames, how="vertical_relaxed")
    _require_the_positive_value(label, rows)
    # An empty value sorts last, so a row that has the value stands for the target.
    then = 2 * rows["time"].dt.epoch("us") + rows["value"].is_null()
    order, entities = in_id_order(rows["entity"], then)
    rows = rows.drop("entity").rechunk()[order].with_columns(entities)
    repeat = ~pl.any_horizontal(_changes("entity"), _changes("time"))
    if not rows.select(repeat.any()).item():
        return rows.select(*TARGET_COLUMNS, *others), names
    disagrees = pl.col("value").is_not_null() & pl.any_horizontal(map(_changes, ["value", *others]))
    conflicts = rows.with_columns(
        other_row=pl.col("row").shift(), other_file=pl.col("file").shift()
    ).filter(repeat & disagrees)
    if conflicts.height:
        raise _with_advice(_conflict(label, conflicts, files))
    return rows.filter(~repeat).select(*TARGET_COLUMNS, *others), names


def _changes(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _by_stored_name(prefix: str, columns: Sequence[str]) -> Columns:
    return {stored_name(prefix, column): column for column in sorted(columns, key=column_key)}


def _read_rows(
    label: Label, file: SourceFile, features: Columns, slices: Columns
) -> tuple[pl.DataFrame, list[str]]:
    id_column = label.definition["entity_id_column"]
    time_column = label.definition.get("observed_at_column")
    value_column = label.definition["value_column"]
    mapped = [*filter(None, [id_column, time_column]), value_column, *features.values()]
    for each in filter(None, [*slices.values(), label.weight_column, label.worth_column]):
        if column_key(each) not in map(column_key, mapped):
            mapped.append(each)
    try:
        table = read_upload(file.upload, mapped, layout=file.layout)
        table.decimal_mark = label.source.options.get("decimal_mark")
        table.flag_totals(id_column)
        entities = living_ids(table, id_column, file.upload, label.entity_type)
        if time_column:
            times = table.times(time_column, **label.source.time_options)
        else:
            moment = datetime.fromisoformat(label.definition["observed_at_value"])
            times = pl.repeat(moment, table.row_count, eager=True)
        columns = {
            "entity": entities,
            "time": times,
            "value": _values(label, table, value_column),
            **{name: table.feature(column) for name, column in features.items()},
            **{name: table.classes(column) for name, column in slices.items()},
        }
        columns |= read_numbers_of(label, table, columns["value"])
        if label.positive_value is not None:
            columns["spelling"] = table.classes(value_column)
        table.raise_violations()
    except UnusableFile as error:
        where = {"label": label.id, "upload_id": file.upload_id}
        raise _with_advice(JobFailure.of_file(error, details=where)) from None
    rows = pl.DataFrame(columns).with_row_index("row", offset=1).drop_nulls("entity")
    return rows, table.column_names


def _values(label: Label, table: Table, column: str) -> pl.Series:
    if label.task == Label.Task.MULTICLASS:
        return table.classes(column)
    if label.task == Label.Task.REGRESSION:
        return table.numbers(column, allow_empty=True)
    positive = None if label.positive_value is None else str(label.positive_value)
    return table.binary_outcomes(column, positive_value=positive)


def _require_the_positive_value(label: Label, rows: pl.DataFrame) -> None:
    """Several spellings and no positive among them is a misspelling, not a bad month."""
    if label.positive_value is None or rows["value"].sum():
        return
    if comparable(rows["spelling"].drop_nulls().unique()).n_unique() > 1:
        raise JobFailure(
            "positive_value_not_found",
            f"No row of the label {label.name!r} holds its `positive_value`. Give it as the "
            "files spell it.",
            details={"label": label.id},
        )


def _require_one_kind_of_feature(
    label: Label, features: Columns, frames: list[pl.DataFrame]
) -> None:
    for name, column in features.items():
        if len({frame[name].dtype for frame in frames if frame[name].count()}) > 1:
            failure = JobFailure(
                "mixed_feature_column",
                f"The feature column {column!r} holds numbers in one file and words in another.",
                details={"label": label.id},
            )
            raise _with_advice(failure)


def _conflict(label: Label, conflicts: pl.DataFrame, files: Sequence[SourceFile]) -> JobFailure:
    def place(number: int) -> str:
        return f" of {files[number].upload_id}" if len(files) > 1 else ""

    listed = conflicts.sort("file", "row").head(MAX_LISTED_VIOLATIONS)
    return JobFailure(
        "conflicting_labels",
        f"The label {label.name!r} has rows that disagree about one entity at one time.",
        violations=[
            {
                "row": row["row"],
                "reason": "conflicting_labels",
                "message": f"Row {row['row']}{place(row['file'])} disagrees with "
                f"row {row['other_row']}{place(row['other_file'])}.",
            }
            for row in listed.iter_rows(named=True)
        ],
        violation_count=conflicts.height,
        details={"label": label.id},
    )


def _with_advice(failure: JobFailure) -> JobFailure:
    """`fault` keeps the message without it, for those who have no source to correct."""
    said = {"fault": str(failure), "message": f"{failure} {_HOW_TO_CORRECT}"}
    return JobFailure.of_record(failure.record | said)


def without_advice(failure: JobFailure) -> JobFailure:
    record = dict(failure.record)
    record["message"] = record.pop("fault", record["message"])
    return JobFailure.of_record(record)

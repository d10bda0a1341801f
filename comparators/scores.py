"""Reads a score file. Validation and grading read it by this same code."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import polars as pl

from comparators.models import ScoreFile
from foundation.jobs.runner import Attempt
from foundation.tables.layout import Layout
from foundation.tables.reader import Table
from foundation.uploads.reading import read_upload


@dataclass(frozen=True)
class Scores:
    """A row for each of the file's, in the file's order."""

    keys: pl.DataFrame  # `entity` and `as_of`
    values: dict[str, pl.Series]  # by mapped column name; null where a score may be missing and is
    layout: Layout


def validate(score_file: ScoreFile, attempt: Attempt) -> None:
    attempt.succeed(**findings(score_file))


def findings(score_file: ScoreFile) -> dict[str, Any]:
    """The fields that make a sound file `ready`. Raises UnusableFile for any other."""
    table, scores = _read(score_file)
    row_count = _count_distinct_rows(table, scores, "missing_scores" in score_file.options)
    table.raise_violations()
    return {
        "status": ScoreFile.Status.READY,
        "layout": asdict(scores.layout),
        "fingerprint": score_file.upload.fingerprint,
        "row_count": row_count,
        "entity_count": scores.keys["entity"].n_unique(),
        "as_of_min": scores.keys["as_of"].min(),
        "as_of_max": scores.keys["as_of"].max(),
    }


def read_scores(score_file: ScoreFile) -> Scores:
    """A validated file's scores, turned so that higher means more likely positive."""
    table, scores = _read(score_file)
    table.raise_violations()
    return scores


def _read(score_file: ScoreFile) -> tuple[Table, Scores]:
    mapping, options = score_file.column_mapping, score_file.options
    key_columns = [mapping[role] for role in ("entity_id", "as_of") if role in mapping]
    table = read_upload(
        score_file.upload, key_columns + score_file.score_columns, layout=score_file.layout
    )
    keys = pl.DataFrame({"entity": table.entity_ids(mapping["entity_id"])})
    if "as_of" in mapping:
        as_of = table.times(
            mapping["as_of"],
            timezone=options.get("timezone"),
            time_format=options.get("time_format"),
        )
        keys = keys.with_columns(as_of=as_of)
    else:
        keys = keys.with_columns(as_of=datetime.fromisoformat(options["as_of_value"]))

    values = {}
    for column in score_file.score_columns:
        numbers = table.numbers(
            column, allow_empty="missing_scores" in options, words=options.get("score_map")
        )
        values[column] = _transformed(numbers.alias("score"), options.get("score_transform"))
    return table, Scores(keys, values, table.layout)


def _transformed(scores: pl.Series, transform: str | None) -> pl.Series:
    if transform == "complement":
        return 1.0 - scores
    return -scores if transform == "negate" else scores


def _count_distinct_rows(table: Table, scores: Scores, may_be_missing: bool) -> int:
    """Rows that repeat an entity and time count once, and are violations if their scores differ."""
    distinct = scores.keys.n_unique()
    if distinct == scores.keys.height:
        return distinct
    first = scores.keys.with_row_index().select(pl.col("index").first().over("entity", "as_of"))
    first_index = first.to_series()
    keyed = scores.keys["entity"].is_not_null() & scores.keys["as_of"].is_not_null()
    for name, column in scores.values.items():
        first_score = column.gather(first_index)
        # Unless scores may be missing, a null is a faulty cell, and is reported as that.
        differs = column.ne_missing(first_score) if may_be_missing else column != first_score
        table.flag(
            keyed & differs,
            column=name,
            reason="conflicting_scores",
            message=lambda row: (
                f"Rows {first_index[row - 1] + 1} and {row} give one entity different scores at "
                "the same instant. Keep the right one."
            ),
        )
    return distinct

"""Reads a score file. Validation and grading read it by this same code."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, cast

import polars as pl
from django.db import transaction
from django.utils import timezone
from django.utils.functional import cached_property  # Unlike Python 3.11's, it takes no lock.

from comparators.models import ScoreFile
from metrics_core.arrays import Codes, Flags, Integers, count, run_ends
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.models import Change
from tessera_core.entities.rewriting import drop_deleted
from tessera_core.entities.tombstones import living_ids
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.tables.columns import offering_near_names
from tessera_core.tables.id_order import ends_id, in_id_order
from tessera_core.tables.layout import Layout
from tessera_core.tables.options import TIME_OPTIONS
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile, column_fault
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import (
    Memo,
    memo_of,
    read_upload,
    read_upload_in_parts,
    reading_once,
)

_ROUNDING = 1e-9
_FEWEST_BYTES_IN_PARTS, _ROWS_PER_PART = 1 << 24, 1 << 18


@dataclass(frozen=True, eq=False)
class RowKeys:
    """Whom and when each row is about. The columns of one table share them."""

    rows: pl.DataFrame  # `entity` (null in an erased row of a file that was kept) and `as_of`
    joins: dict[Hashable, Any] = field(default_factory=dict)  # for `match` to keep

    @cached_property
    def ordered(self) -> "OrderedRows":
        living = self.rows.with_row_index("row").drop_nulls()
        as_of = living["as_of"].dt.epoch("us")
        order, ids = in_id_order(living["entity"], as_of)
        ends = ends_id(ids)
        rows, times = (each.to_numpy()[order] for each in (living["row"], as_of))
        return OrderedRows(rows, times, ends, ids if ends.all() else ids.filter(ends))

    @cached_property
    def n_distinct(self) -> int:
        return count(self.ordered.ends_entity | run_ends(self.ordered.as_of))

    @cached_property
    def summary(self) -> dict[str, Any]:
        times = self.rows.drop_nulls()["as_of"]
        return {
            "row_count": self.n_distinct,
            "entity_count": len(self.ordered.entities),
            "as_of_min": times.min(),
            "as_of_max": times.max(),
        }


@dataclass(frozen=True)
class OrderedRows:
    """Those that have a key, by entity and time."""

    index: Codes  # in the file
    as_of: Integers  # in microseconds
    ends_entity: Flags
    entities: pl.Series  # each once


@dataclass(frozen=True)
class FileScores:
    """A row for each of the file's, in the file's order."""

    row_keys: RowKeys
    values: dict[str, pl.Series]  # by mapped column name; null where a score may be missing and is
    layout: Layout
    column_names: list[str]  # all of the file's

    @property
    def keys(self) -> pl.DataFrame:
        return self.row_keys.rows


@after_erasures
def validate(score_file: ScoreFile, attempt: Attempt) -> None:
    attempt.succeed(**first_findings(score_file, attempt))


def first_findings(score_file: ScoreFile, attempt: Attempt) -> dict[str, Any]:
    with reading_once([score_file.upload]):
        drop_deleted(score_file.upload, score_file.reading, score_file.known_entity_type, attempt)
        return _findings(score_file)


def revalidate(upload: Upload, attempt: Attempt) -> None:
    """Validates again those of the upload's score files that an erasure has left behind."""
    if not Change.objects.filter(subject_id=upload.id).exists():
        return
    settled = upload.score_files.exclude(status=ScoreFile.Status.PENDING)
    for score_file in settled.exclude(upload_version=upload.version):
        try:
            fields = _findings(score_file) | {"failure": None}
        except UnusableFile as error:
            fields = dict.fromkeys(["row_count", "entity_count", "as_of_min", "as_of_max"])
            fields |= {"status": ScoreFile.Status.FAILED, "failure": JobFailure.of(error).record}
            fields |= {"fingerprint": "", "upload_version": upload.version}
        with transaction.atomic():
            attempt.report_progress(0.9)
            ScoreFile.objects.filter(id=score_file.id).update(**fields, updated_at=timezone.now())


def _findings(score_file: ScoreFile) -> dict[str, Any]:
    """The fields that make a sound file `ready`. Raises UnusableFile for any other."""
    memo = memo_of(score_file.upload)
    scores = _read_in_parts(score_file, memo)
    if not scores or scores.row_keys.n_distinct < scores.keys.height:
        table, scores = _read(score_file, memo)
        _flag_conflicts(table, scores, "missing_scores" in score_file.options)
        table.raise_violations()
    memo[score_file.id, score_file.upload.version] = scores
    return {
        "status": ScoreFile.Status.READY,
        "layout": asdict(scores.layout),
        "fingerprint": score_file.upload.fingerprint,
        "upload_version": score_file.upload.version,
        **scores.row_keys.summary,
    }


def read_scores(score_file: ScoreFile) -> FileScores:
    """A validated file's scores, turned so that higher means more likely positive."""
    # Taken out of the memo, so that they are freed before the grading.
    memo = memo_of(score_file.upload)
    validated = memo.pop((score_file.id, score_file.upload.version), None)
    if scores := cast(FileScores | None, validated) or _read_in_parts(score_file, memo):
        return scores
    table, scores = _read(score_file, memo)
    table.raise_violations()
    return scores


def _read_in_parts(score_file: ScoreFile, memo: Memo) -> FileScores | None:
    """A large file's text is then never in memory at once. None if it must be read whole.

    That is so for a confidence, which is judged on all rows, and to tell all of a file's faults.
    """
    upload, reading = score_file.upload, score_file.reading
    is_large = (upload.size_bytes or 0) > _FEWEST_BYTES_IN_PARTS
    if not is_large or "confidence_in" in score_file.options or _alike(score_file) in memo:
        return None
    keys, values, names = [], [], list[str]()

    def read(part: Table) -> None:
        keys.append(_keys(score_file, part).rows)
        values.append(_values(score_file, part))
        names[:] = part.column_names

    try:
        layout = read_upload_in_parts(
            upload, reading.mapped, read, layout=reading.layout, rows_per_part=_ROWS_PER_PART
        )
    except UnusableFile as error:
        if error.violations:
            return None
        raise
    row_keys = RowKeys(pl.concat(keys, rechunk=True))
    _share(score_file, memo, row_keys, layout)
    whole = {name: pl.concat((each[name] for each in values), rechunk=True) for name in values[0]}
    return FileScores(row_keys, whole, layout, names)


def _read(score_file: ScoreFile, memo: Memo) -> tuple[Table, FileScores]:
    reading, predicted = score_file.reading, score_file.options.get("confidence_in")
    keys, layout = cast(Any, memo.get(_alike(score_file), (None, None)))
    columns = [*(score_file.score_columns if keys else reading.mapped), *filter(None, [predicted])]
    with offering_near_names(score_file.column_mapping):
        table = read_upload(score_file.upload, columns, layout=reading.layout or layout)
    if not keys:
        keys = _keys(score_file, table)
        if not table.violation_count():
            _share(score_file, memo, keys, table.layout_so_far)
    return table, FileScores(keys, _values(score_file, table), table.layout, table.column_names)


def _alike(score_file: ScoreFile) -> Hashable:
    """The same for the score files that read the same keys from one upload."""
    dating = map(score_file.options.get, (*TIME_OPTIONS, "as_of_value"))
    upload = score_file.upload
    return upload.id, upload.version, score_file.known_entity_type, *score_file.key_columns, *dating


def _share(score_file: ScoreFile, memo: Memo, keys: RowKeys, layout: Layout) -> None:
    if score_file.upload.claims > 1 and not keys.rows["entity"].has_nulls():
        memo[_alike(score_file)] = keys, asdict(layout)


def _values(score_file: ScoreFile, table: Table) -> dict[str, pl.Series]:
    options, values = score_file.options, {}
    table.decimal_mark = options.get("decimal_mark")
    for column in score_file.score_columns:
        numbers = table.scores(
            column, allow_empty="missing_scores" in options, words=options.get("score_map")
        )
        if predicted := options.get("confidence_in"):
            numbers = _as_chances(table, numbers, predicted, options.get("positive_value"))
        values[column] = _transformed(numbers.alias("score"), options.get("score_transform"))
    return values


def _keys(score_file: ScoreFile, table: Table) -> RowKeys:
    mapping, options = score_file.column_mapping, score_file.options
    ids = living_ids(table, mapping["entity_id"], score_file.upload, score_file.known_entity_type)
    as_of: pl.Series | datetime
    if "as_of" in mapping:
        as_of = table.times(mapping["as_of"], **{name: options.get(name) for name in TIME_OPTIONS})
    else:
        as_of = datetime.fromisoformat(options["as_of_value"])
    return RowKeys(ids.to_frame().with_columns(as_of=as_of))


def _as_chances(table: Table, confidence: pl.Series, predicted: str, positive: Any) -> pl.Series:
    """From how sure a model is of the class that it predicts, to the chance of the positive one."""
    spelled = None if positive is None else str(positive)
    says_yes = table.binary_outcomes(predicted, positive_value=spelled).cast(pl.Boolean)
    never_says_it = spelled is not None and not says_yes.any()
    if never_says_it and table.classes(predicted).drop_nulls().n_unique() > 1:
        raise column_fault(
            predicted, "positive_value_not_found", "has several classes, but not the positive one."
        )
    sure = _as_shares(confidence)
    table.flag(
        ~sure.is_between(0 if unfolds(confidence, says_yes) else 0.5, 1),
        column=confidence.name,
        reason="invalid_confidence",
        message="The confidence in one of two classes runs from 0.5 to 1, or from 50 to 100.",
    )
    table.flag(
        says_yes.is_null() & sure.is_not_null(),
        column=predicted,
        reason="invalid_outcome",
        message="The row has a confidence, but no predicted class.",
    )
    return sure.zip_with(says_yes, 1 - sure)


def unfolds(confidence: pl.Series, says_yes: pl.Series) -> bool:
    """Whether the two give chances of which the class is a cut, though perhaps not at a half."""
    sure = _as_shares(confidence)
    lowest_yes, lowest_no = (cast(float, sure.filter(each).min()) for each in (says_yes, ~says_yes))
    if lowest_yes is None or lowest_no is None or not sure.is_between(0, 1).all():
        return False
    return lowest_yes + lowest_no >= 1 - _ROUNDING


def _as_shares(confidence: pl.Series) -> pl.Series:
    return confidence.zip_with(confidence <= 1, confidence / 100)


def _transformed(scores: pl.Series, transform: str | None) -> pl.Series:
    if transform == "complement":
        return 1.0 - scores
    return -scores if transform == "negate" else scores


def _flag_conflicts(table: Table, scores: FileScores, may_be_missing: bool) -> None:
    """Rows that repeat an entity and time count once, and are violations if their scores differ."""
    if scores.row_keys.n_distinct == scores.keys.height:
        return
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

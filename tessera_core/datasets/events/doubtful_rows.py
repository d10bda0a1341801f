"""Asking which rows count, before failed payments or refunds are taken for purchases."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import polars as pl

from tessera_core.datasets.declarations import values_in
from tessera_core.datasets.doubts import Kind, RowDoubt, RowStanding, Tallied, find_doubts, in_words
from tessera_core.datasets.events.log import open_archive
from tessera_core.datasets.models import Source, SourceFile
from tessera_core.datasets.syncing import survey_of
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.tables.violations import quoted
from tessera_core.uploads.models import Upload

Condition = dict[str, Any]


def require_rows_chosen(source: Source, *, event_types: Sequence[str] | None = None) -> None:
    """Raises JobFailure if a synced source counts doubtful rows that nobody has answered for.

    With a label's `event_types`, only rows of those types are looked at.
    """
    files = source.files.filter(upload__status=Upload.Status.SYNCED).select_related("upload")
    found = doubts_of(source, list(files.order_by("upload_id")), event_types)
    doubts = [each for each in found if not each.is_answered]
    if not doubts:
        return
    records = [each.as_record() for each in doubts]
    message = f"Not every row may be a purchase: there are {', and '.join(map(in_words, records))}."
    for each in doubts:
        if not _can_filter(each):
            fault = "holds more than numbers" if each.is_in_every_file else "is not in every file"
            message += f" {quoted(each.column)} {fault}, so only the export can leave its rows out."
    raise JobFailure(
        "rows_in_doubt",
        f"{message} Say which rows count.",
        remedies=_remedies(source, doubts),
        details={"source_id": source.id, "rows_in_doubt": records},
    )


def doubts_of(
    source: Source, files: Sequence[SourceFile], event_types: Sequence[str] | None
) -> list[RowDoubt]:
    distinct = {file.upload.fingerprint: file for file in files}.values()
    names_types = bool(event_types) and "event_type" in source.column_mapping
    tallies = [_tally_of(file, event_types if names_types else None) for file in distinct]
    unmet = [set(map(tuple, survey_of(file).get("unmet", ()))) for file in distinct]
    idle = {place for place, _ in set.intersection(*unmet)} if unmet else set()
    return find_doubts(source, tallies, names_types=names_types, idle=idle)


def _tally_of(file: SourceFile, event_types: Sequence[str] | None) -> list[Tallied]:
    tally: list[Tallied] = survey_of(file)["tally"]
    if not event_types or not any(row[2].startswith(RowStanding.DOUBTFUL) for row in tally):
        return tally
    # The names of types are the file's own text, so only its archive has the counts by type.
    with ExitStack() as stack:
        by_type = open_archive(file, stack=stack, in_full=True).tally
    if by_type is None:
        return tally
    wanted = pl.Series(event_types).str.to_lowercase().implode()
    return list(map(list, by_type.filter(pl.col("type").is_in(wanted)).drop("type").rows()))


def _can_filter(doubt: RowDoubt) -> bool:
    has_junk = doubt.kind == Kind.NEGATIVE and bool(doubt.rows[RowStanding.OTHER])
    return doubt.is_in_every_file and not has_junk


def _remedies(source: Source, doubts: list[RowDoubt]) -> list[Remedy]:
    given = source.options.get("where", [])
    filterable = [each for each in doubts if _can_filter(each)]
    rest = {} if len(filterable) == len(doubts) else {"all_events": True}
    remedies = []
    without = [_leaving_out(each) for each in filterable]
    only = [_keeping_sound(each) for each in filterable]
    if filterable and all(without):
        words = "Leave those rows out" + (", where a condition can" if rest else "")
        remedies.append(Remedy("rows", words, {"where": [*given, *without], **rest}))
    if any(only) or not all(without):
        conditions = [
            first or second or _condition(doubt, "=", "paid")
            for doubt, first, second in zip(filterable, only, without, strict=True)
        ]
        kept = " and ".join(
            f"{quoted(each['column'])} is {' or '.join(values_in(each['value']))}"
            for each in conditions
            if each["comparison"] in ("=", "in")
        )
        is_example = any(not (first or second) for first, second in zip(only, without, strict=True))
        settings = {"where": [*given, *conditions], **rest}
        remedies.append(Remedy("rows", f"Count only rows whose {kept}", settings, is_example))
    return [*remedies, Remedy("rows", "Count them all", {"all_events": True})]


def _leaving_out(doubt: RowDoubt) -> Condition | None:
    """None where some cells are worded in a way that may not be stored, and so not named."""
    if doubt.kind == Kind.DATE:
        return {"column": doubt.column, "comparison": "is_empty"}
    if doubt.kind == Kind.NEGATIVE:
        return _condition(doubt, "!<" if doubt.rows[RowStanding.EMPTY] else ">=", 0)
    if doubt.rows[RowStanding.DOUBTFUL_IN_OTHER_WORDS]:
        return None
    return _among(doubt, sorted(doubt.words), "!=", "not_in")


def _keeping_sound(doubt: RowDoubt) -> Condition | None:
    sound = sorted(doubt.rows[RowStanding.SOUND])
    return _among(doubt, sound, "=", "in") if doubt.kind == Kind.STATUS and sound else None


def _among(doubt: RowDoubt, words: list[str], of_one: str, of_several: str) -> Condition:
    return _condition(doubt, *((of_one, words[0]) if len(words) == 1 else (of_several, words)))


def _condition(doubt: RowDoubt, comparison: str, value: Any) -> Condition:
    return {"column": doubt.column, "comparison": comparison, "value": value}

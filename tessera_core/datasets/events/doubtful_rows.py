"""Asking which rows count, before failed payments or refunds are taken for purchases."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl

from tessera_core.datasets.declarations import ComparisonSign, Condition, values_in
from tessera_core.datasets.doubts import Kind, RowStanding, in_words
from tessera_core.datasets.events.log import open_archive
from tessera_core.datasets.models import Source, SourceFile
from tessera_core.datasets.syncing import survey_of
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_core.tables.violations import quoted

ASKING_WHICH = " Say which rows count."

# A cap on amounts does not say that the negative ones count.
_KINDS_ANSWERED = {
    **dict.fromkeys(["=", "!=", "in", "not_in"], (Kind.STATUS, Kind.FLAG)),
    **dict.fromkeys([">", ">=", "!<"], (Kind.NEGATIVE,)),
}

# A count of rows: [column, kind, standing, word, count]. The word is from a fixed vocabulary.
Tallied = list[Any]


@dataclass
class RowDoubt:
    """One column's rows, over all of a source's files."""

    column: str
    kind: Kind
    is_answered: bool
    is_in_every_file: bool
    rows: dict[RowStanding, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def words(self) -> Counter[str]:
        return self.rows[RowStanding.DOUBTFUL] + self.rows[RowStanding.DOUBTFUL_IN_OTHER_WORDS]

    @property
    def sets_rows_apart(self) -> bool:
        """A file of nothing but refunds, or of debits that are all negative, is meant to be so."""
        others = [RowStanding.SOUND, RowStanding.OTHER]
        if self.kind != Kind.NEGATIVE:
            others.append(RowStanding.EMPTY)
        return bool(self.words) and any(self.rows[each] for each in others)

    @property
    def can_be_filtered(self) -> bool:
        has_junk = self.kind == Kind.NEGATIVE and bool(self.rows[RowStanding.OTHER])
        return self.is_in_every_file and not has_junk

    def as_record(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "kind": self.kind.value,
            "n_rows": self.words.total(),
            "words": {word: count for word, count in sorted(self.words.items()) if word},
            "is_answered": self.is_answered,
        }


def require_rows_chosen(source: Source, *, event_types: Sequence[str] | None = None) -> None:
    """Raises JobFailure if a synced source counts doubtful rows that nobody has answered for.

    With a label's `event_types`, only rows of those types are looked at.
    """
    found = doubts_of(source, source.synced_files(), event_types)
    doubts = [each for each in found if not each.is_answered]
    if not doubts:
        return
    records = [each.as_record() for each in doubts]
    message = f"Not every row may be a purchase: there are {', and '.join(map(in_words, records))}."
    for each in doubts:
        if not each.can_be_filtered:
            fault = "holds more than numbers" if each.is_in_every_file else "is not in every file"
            message += f" {quoted(each.column)} {fault}, so only the export can leave its rows out."
    raise JobFailure(
        "rows_in_doubt",
        message + ASKING_WHICH,
        remedies=_remedies(source, doubts),
        details={"source_id": source.id, "rows_in_doubt": records},
    )


def doubts_of(
    source: Source, files: Sequence[SourceFile], event_types: Sequence[str] | None
) -> list[RowDoubt]:
    distinct = {file.upload.fingerprint: file for file in files}.values()
    types = event_types if "event_type" in source.column_mapping else None
    tallies = [tally for file in distinct if (tally := _tally_of(file, types))]
    columns_by_file = [{column_key(row[0]) for row in tally} for tally in tallies]
    answered = _answered_by_conditions(source, distinct)
    if types:  # A label that names types has answered for their column.
        answered.add((column_key(source.column_mapping["event_type"]), Kind.STATUS))
    doubts: dict[tuple[str, str], RowDoubt] = {}
    for column, kind, standing, word, count in chain(*tallies):
        key = column_key(column)
        if (key, kind) not in doubts:
            is_answered = (key, kind) in answered or bool(source.options.get("all_events"))
            is_everywhere = all(key in columns for columns in columns_by_file)
            doubts[key, kind] = RowDoubt(column, Kind(kind), is_answered, is_everywhere)
        doubts[key, kind].rows[RowStanding(standing)][word] += count
    found = (each for _, each in sorted(doubts.items()) if each.sets_rows_apart)
    return sorted(found, key=lambda each: list(Kind).index(each.kind))


def _answered_by_conditions(source: Source, files: Iterable[SourceFile]) -> set[tuple[str, Kind]]:
    """One that rules out a value that no row has may be misspelt, so it answers nothing."""
    unmet = [set(map(tuple, survey_of(file).get("unmet", ()))) for file in files]
    idle = {place for place, _ in set.intersection(*unmet)} if unmet else set()
    return {
        (column_key(each["column"]), kind)
        for place, each in enumerate(source.options.get("where", ()))
        if place not in idle
        for kind in _KINDS_ANSWERED.get(each["comparison"], ())
    }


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


def _remedies(source: Source, doubts: list[RowDoubt]) -> list[Remedy]:
    given = source.options.get("where", [])
    filterable = [each for each in doubts if each.can_be_filtered]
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
    words = sorted(doubt.words)
    return _condition(doubt, "not_in", words) if words[1:] else _condition(doubt, "!=", words[0])


def _keeping_sound(doubt: RowDoubt) -> Condition | None:
    sound = sorted(doubt.rows[RowStanding.SOUND])
    if doubt.kind != Kind.STATUS or not sound:
        return None
    return _condition(doubt, "in", sound) if sound[1:] else _condition(doubt, "=", sound[0])


def _condition(doubt: RowDoubt, comparison: ComparisonSign, value: Any) -> Condition:
    return {"column": doubt.column, "comparison": comparison, "value": value}

"""Rows that may be no purchases: what a survey of event files counted, and what it comes to."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tessera_core.datasets.models import Source
from tessera_core.tables.columns import column_key
from tessera_core.tables.violations import quoted


class Kind(StrEnum):
    STATUS = "status"
    FLAG = "flag"  # such as `is_test`
    DATE = "date"  # such as `cancelled_at` or `decline_reason`, which should be empty
    NEGATIVE = "negative"


class RowStanding(StrEnum):
    """What one cell says of its row."""

    DOUBTFUL = "doubtful"
    DOUBTFUL_IN_OTHER_WORDS = "doubtful_in_other_words"  # Its `word` is only a part of the cell.
    SOUND = "sound"
    ZERO = "zero"
    EMPTY = "empty"
    OTHER = "other"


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

    def as_record(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "kind": self.kind.value,
            "n_rows": self.words.total(),
            "words": {word: count for word, count in sorted(self.words.items()) if word},
            "is_answered": self.is_answered,
        }


def find_doubts(
    source: Source,
    tallies: Iterable[list[Tallied]],
    *,
    names_types: bool = False,
    idle: Collection[int] = (),
) -> list[RowDoubt]:
    """From each file's tally. A label that `names_types` has answered for the type's column.

    The conditions at the `idle` places rule out a value that no row has, so may be misspelt.
    """
    answered = {
        (column_key(each["column"]), kind)
        for place, each in enumerate(source.options.get("where", ()))
        if place not in idle
        for kind in _KINDS_ANSWERED.get(each["comparison"], ())
    }
    if names_types:
        answered.add((column_key(source.column_mapping["event_type"]), Kind.STATUS))
    files = [(tally, {column_key(row[0]) for row in tally}) for tally in tallies if tally]
    doubts: dict[tuple[str, str], RowDoubt] = {}
    for tally, _ in files:
        for column, kind, standing, word, count in tally:
            key = column_key(column)
            if (key, kind) not in doubts:
                is_answered = (key, kind) in answered or bool(source.options.get("all_events"))
                is_everywhere = all(key in keys for _, keys in files)
                doubts[key, kind] = RowDoubt(column, Kind(kind), is_answered, is_everywhere)
            doubts[key, kind].rows[RowStanding(standing)][word] += count
    found = (each for _, each in sorted(doubts.items()) if each.sets_rows_apart)
    return sorted(found, key=lambda each: list(Kind).index(each.kind))


def in_words(doubt: Mapping[str, Any]) -> str:
    """A doubt's record as a clause: '12 rows whose "Status" is failed or void'."""
    state = {Kind.DATE: "filled in", Kind.NEGATIVE: "negative"}.get(doubt["kind"])
    rows = "1 row" if doubt["n_rows"] == 1 else f"{doubt['n_rows']:,} rows"
    return f"{rows} whose {quoted(doubt['column'])} is {state or ' or '.join(doubt['words'])}"

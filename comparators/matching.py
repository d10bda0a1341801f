"""The point-in-time join: a target takes its entity's latest score from no later than itself."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comparators.declarations import LAST_TARGET
from comparators.scores import FileScores, RowKeys
from metrics_core.arrays import Flags, Integers, count, run_ends
from tessera_core.tables.cells import null_where
from tessera_core.tables.id_order import ends_id, places_among, run_numbers
from tessera_core.tables.violations import MAX_LISTED_VIOLATIONS

_MICROSECOND, _DURATION = timedelta(microseconds=1), pl.Duration("us")
_NEVER = np.iinfo(np.int64).max


class Leak(Exception):
    """Rows scored after all of their entity's targets: they could only be used with hindsight."""

    def __init__(self, rows: pl.DataFrame) -> None:
        super().__init__()
        self.count = rows.height
        self.latest_by = cast(timedelta, (rows["as_of"] - rows[LAST_TARGET]).max())
        self.listed: list[tuple[Any, ...]] = (
            rows.select("row", "entity").head(MAX_LISTED_VIOLATIONS).rows()
        )


@dataclass(frozen=True)
class Match:
    scores: FileScores
    keys: pl.DataFrame  # the targets' `entity` and `time`, as the join returned them
    source_rows: pl.Series  # for each target, an index into the scores; null when it has none
    ages: pl.Series  # for each target, seconds from its score to itself; below 0 within a grace
    missed_by: pl.Series  # and seconds from itself to its entity's next row, if that has one
    n_rows_without_target: int
    n_rows_set_aside: int
    n_rows_unused: int  # the rest of those that serve no target

    def aligned(self, column: str) -> NDArray[np.float64]:
        """The column's score for each target, NaN where it is uncovered."""
        return self.scores.values[column].gather(self.source_rows).to_numpy()


def match(
    targets: pl.DataFrame,
    scores: FileScores,
    *,
    as_of_until: str | None,
    grace: timedelta = timedelta(0),
) -> Match:
    """`targets` has `entity` and `time`, in that order. Raises `Leak` rather than drop a row.

    A row that is dated up to `grace` after a target still serves it.
    """
    joins, terms = scores.row_keys.joins, (id(targets), as_of_until, grace)
    if terms not in joins:
        joins.clear()
        joins[terms] = (
            targets,
            _join(targets, scores.row_keys, as_of_until, grace),
        )  # Keeps its id taken.
    return cast(Match, joins[terms][1](scores=scores))


def _join(
    targets: pl.DataFrame, keys: RowKeys, as_of_until: str | None, grace: timedelta
) -> partial[Match]:
    """Both sides are in order, and their entities are numbered as the targets have them."""
    rows, is_last = keys.ordered, ends_id(targets["entity"])
    deadlines = targets["time"].dt.epoch("us").to_numpy() + grace // _MICROSECOND
    tested = targets["entity"] if is_last.all() else targets["entity"].filter(is_last)
    entity = places_among(rows.entities, tested)[run_numbers(rows.ends_entity)]
    entity, index, as_of, is_final = _only(
        entity >= 0, entity, rows.index, rows.as_of, rows.ends_entity
    )
    n_with_target = len(index)

    is_usable = is_in_time = as_of <= deadlines[is_last][entity]
    if as_of_until != LAST_TARGET:
        until = pl.Series([datetime.fromisoformat(as_of_until)]) if as_of_until else None
        is_usable = as_of <= (_NEVER if until is None else until.dt.epoch("us").item())
    if (leaks := is_usable & ~is_in_time).any():
        last = targets["time"].filter(is_last).gather(entity[leaks]).alias(LAST_TARGET)
        leaked = keys.rows[index[leaks]].with_columns(last, row=index[leaks] + 1)
        raise Leak(leaked.sort("row"))

    following = np.where(is_final, _NEVER, np.roll(as_of, -1))
    entity, index, as_of, following = _only(is_usable, entity, index, as_of, following)
    taken = pl.Series(_latest(entity, as_of, run_numbers(is_last), deadlines))
    taken = null_where(taken < 0, taken)
    time, next_row = targets["time"].dt.epoch("us"), pl.Series(following).gather(taken)
    missed_by = null_where((next_row == _NEVER).fill_null(False), next_row) - time
    return partial(
        Match,
        keys=targets.select("entity", "time"),
        source_rows=pl.Series(index).gather(taken),
        ages=(time - pl.Series(as_of).gather(taken)).cast(_DURATION).dt.total_seconds(),
        missed_by=missed_by.cast(_DURATION).dt.total_seconds(fractional=True),
        n_rows_without_target=len(rows.index) - n_with_target,
        n_rows_set_aside=n_with_target - len(index),
        n_rows_unused=len(index) - count(run_ends(taken.drop_nulls().to_numpy())),
    )


def _latest(entity: Integers, as_of: Integers, wanted: Integers, deadlines: Integers) -> Integers:
    """For each wanted entity, its last row by the deadline, or -1."""
    if not len(entity):
        return np.full(len(wanted), -1)
    moments = np.sort(pl.Series(as_of).unique().to_numpy())
    # An entity and a time's rank make one number, so that one search finds both.
    have, want = (
        who * (len(moments) + 1) + np.searchsorted(moments, when, side="right")
        for who, when in ((entity, as_of), (wanted, deadlines))
    )
    if np.array_equal(have, want) and run_ends(have).all():
        return np.arange(len(want))
    found = np.searchsorted(have, want, side="right") - 1
    return np.where(entity[found] == wanted, found, -1)


def _only(kept: Flags, *columns: NDArray[Any]) -> list[NDArray[Any]]:
    return list(columns) if kept.all() else [each[kept] for each in columns]

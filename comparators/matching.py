"""The point-in-time join: a target takes its entity's latest score from no later than itself."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comparators.declarations import LAST_TARGET
from comparators.scores import FileScores
from tessera_core.tables.violations import MAX_LISTED_VIOLATIONS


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
            _join(targets, scores.keys, as_of_until, grace),
        )  # Keeps its id taken.
    return cast(Match, joins[terms][1](scores=scores))


def _join(
    targets: pl.DataFrame, keys: pl.DataFrame, as_of_until: str | None, grace: timedelta
) -> partial[Match]:
    targets = targets.select("entity", "time", code=pl.col("entity").rle_id())
    last_targets = targets.filter(pl.col("code").is_last_distinct())
    rows = keys.with_row_index("row", offset=1).join(
        last_targets.rename({"time": LAST_TARGET}), on="entity", maintain_order="left"
    )
    as_of, deadline = pl.col("as_of"), pl.col(LAST_TARGET) + grace
    is_usable = pl.lit(True)
    if as_of_until == LAST_TARGET:
        is_usable = as_of <= deadline
    elif as_of_until:
        is_usable = as_of <= datetime.fromisoformat(as_of_until)
    leaked = rows.filter(is_usable & (as_of > deadline))
    if leaked.height:
        raise Leak(leaked)

    following = pl.when(pl.col("code").shift(-1) == pl.col("code")).then(as_of.shift(-1))
    usable = (
        rows.select("code", "as_of", "row", is_usable=is_usable)
        .sort("code", "as_of")
        .with_columns(following=following)
        .filter("is_usable")
    )
    matched = targets.with_columns(deadline=pl.col("time") + grace).join_asof(
        usable,
        left_on="deadline",
        right_on="as_of",
        by="code",
        check_sortedness=False,  # Both are sorted within each code, which polars cannot check.
    )
    return partial(
        Match,
        keys=matched.select("entity", "time"),
        source_rows=matched["row"] - 1,
        ages=(matched["time"] - matched["as_of"]).dt.total_seconds(),
        missed_by=(matched["following"] - matched["time"]).dt.total_seconds(fractional=True),
        n_rows_without_target=keys["entity"].count() - rows.height,
        n_rows_set_aside=rows.height - usable.height,
        n_rows_unused=usable.height - len(matched["row"].drop_nulls().rle()),
    )

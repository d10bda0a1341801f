"""The point-in-time join: a target takes its entity's latest score from no later than itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comparators.models import LAST_TARGET
from comparators.scores import Scores
from foundation.tables.violations import MAX_LISTED_VIOLATIONS

LEAK_REMEDY = (
    "Remove those rows, or give the file the option `as_of_until` "
    f"(a time, or `{LAST_TARGET}`) to set them aside."
)


class Leak(Exception):
    """Rows scored after all of their entity's targets: they could only be used with hindsight."""

    def __init__(self, rows: pl.DataFrame) -> None:
        super().__init__()
        self.count = rows.height
        self.listed: list[tuple[Any, ...]] = (
            rows.select("row", "entity").head(MAX_LISTED_VIOLATIONS).rows()
        )


@dataclass(frozen=True)
class Match:
    scores: Scores
    keys: pl.DataFrame  # the targets' `entity` and `time`, as the join returned them
    source_rows: pl.Series  # for each target, an index into the scores; null when it has none
    ages: pl.Series  # for each target, seconds from its score to itself
    n_rows_without_target: int
    n_rows_set_aside: int

    def aligned(self, column: str) -> NDArray[np.float64]:
        """The column's score for each target, NaN where it is uncovered."""
        return self.scores.values[column].gather(self.source_rows).to_numpy()


def match(targets: pl.DataFrame, scores: Scores, *, as_of_until: str | None) -> Match:
    """`targets` has `entity` and `time`, in that order. Raises `Leak` rather than drop a row."""
    targets = targets.select("entity", "time", code=pl.col("entity").rle_id())
    last_targets = targets.filter(pl.col("code").is_last_distinct())
    rows = scores.keys.with_row_index("row", offset=1).join(
        last_targets.rename({"time": LAST_TARGET}), on="entity", maintain_order="left"
    )
    usable = rows
    if as_of_until:
        until = (
            pl.col(LAST_TARGET)
            if as_of_until == LAST_TARGET
            else pl.lit(datetime.fromisoformat(as_of_until))
        )
        usable = rows.filter(pl.col("as_of") <= until)
    leaked = usable.filter(pl.col("as_of") > pl.col(LAST_TARGET))
    if leaked.height:
        raise Leak(leaked)

    matched = targets.join_asof(
        usable.select("code", "as_of", "row").sort("code", "as_of"),
        left_on="time",
        right_on="as_of",
        by="code",
        check_sortedness=False,  # Both are sorted within each code, which polars cannot check.
    )
    return Match(
        scores=scores,
        keys=matched.select("entity", "time"),
        source_rows=matched["row"] - 1,
        ages=(matched["time"] - matched["as_of"]).dt.total_seconds(),
        n_rows_without_target=scores.keys["entity"].count() - rows.height,
        n_rows_set_aside=rows.height - usable.height,
    )

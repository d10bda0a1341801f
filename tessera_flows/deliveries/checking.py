"""Fresh scores beside the graded ones, for a delivery and for a monitor."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, cast

import msgspec
import polars as pl

from comparators.matching import match
from comparators.models import ScoreFile
from comparators.scores import FileScores, read_scores
from metrics_core import drift
from tessera_core.canonical import rfc3339
from tessera_core.wording import amount, percent
from tessera_flows.deliveries.declarations import FindingName

_ONE_ROUND = timedelta(days=7)


class Finding(msgspec.Struct):
    name: FindingName
    message: str


def ranked_column(file: ScoreFile, label_id: str, of_class: str) -> str:
    columns: Any = file.columns_for(label_id)
    return str(columns[of_class] if isinstance(columns, dict) else columns)


def latest_scores(scores: FileScores, column: str, as_of: datetime) -> tuple[pl.DataFrame, int]:
    """Every entity in id order, with its latest score by then or nulls; and the later rows."""
    everyone = scores.row_keys.ordered.entities.to_frame("entity").with_columns(time=as_of)
    matched = match(everyone, scores, as_of_until=rfc3339(as_of))
    latest = {
        "entity_id": everyone["entity"],
        "score": pl.Series(matched.aligned(column), nan_to_null=True),
        "scored_at": scores.keys["as_of"].gather(matched.source_rows),
        "row": matched.source_rows,
    }
    return pl.DataFrame(latest), matched.n_rows_set_aside


class GradedScores:
    """Each entity's latest score in the file that was graded."""

    def __init__(self, file: ScoreFile, label_id: str, of_class: str) -> None:
        assert file.as_of_max
        column = ranked_column(file, label_id, of_class)
        self._rows = latest_scores(read_scores(file), column, file.as_of_max)[0].drop_nulls()
        self.scores = self._rows["score"].to_numpy()

    @cached_property
    def count(self) -> int:
        """Of those that it scored last, since a history also has those who have left."""
        times = self._rows["scored_at"]
        return int((times > cast(datetime, times.max()) - _ONE_ROUND).sum())

    def shared_with(self, fresh: pl.DataFrame) -> tuple[Any, Any]:
        both = self._rows.join(fresh, on="entity_id", maintain_order="left")
        return both["score"].to_numpy(), both["score_right"].to_numpy()

    def findings(self, fresh: pl.DataFrame) -> Iterator[Finding]:
        before, now = self.scores, fresh["score"].to_numpy()
        if drift.is_another_scale(before, now):
            yield Finding(
                "another_scale",
                f"The scores run from {_range(now)}, and the graded ones from {_range(before)}.",
            )
        if tied := drift.new_tie(before, now):
            yield Finding(
                "constant",
                f"{percent(tied)} of the entities have one and the same score, as few did when it "
                "was graded. It may be a default for those that could not be scored.",
            )
        if drift.is_reversed(before, now, self.shared_with(fresh)):
            yield Finding("reversed", "The scores seem to run the other way than the graded ones.")
        if 2 * fresh.height < self.count:
            yield Finding(
                "far_fewer_entities",
                f"{fresh.height:,} entities have a score, where {self.count:,} had when it was "
                "graded. The file may be cut short.",
            )


def _range(scores: Any) -> str:
    return f"{amount(scores.min())} to {amount(scores.max())}"

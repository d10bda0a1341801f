"""Rows that several of a source's files have in common.

They are one event exported twice when exports overlap, and two events that look alike when one
export was cut into parts. Overlap shows as whole hours in which much of the data repeats.
"""

import numpy as np
import polars as pl

from tessera_core.datasets.events.ordering import is_tied
from tessera_core.datasets.models import Source
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy

_HOUR = 3_600_000_000
# Two exports of one hour make half of its rows repeats.
_OVERLAP_SHARE = 1 / 3
_FEWEST_TELLING_ROWS = 5
_WAYS = {
    "once": "Count them once, as the same events exported again",
    "each": "Count each, as different events",
}


class Repeats:
    def __init__(self, source: Source, count_as: str) -> None:
        self._source = source
        self._count_as = count_as  # "once", "each", or empty when the user has not said
        self._hours: list[pl.DataFrame] = []

    def settle(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Ordered rows with a `file`, less the repeats if those count once."""
        if self._count_as == "each":
            return rows
        repeated = _is_repeat(rows)
        if self._count_as == "once":
            return rows.filter(~repeated)
        hours = pl.DataFrame({"hour": rows["time"] // _HOUR, "repeats": repeated})
        self._hours.append(hours.group_by("hour").agg(pl.len(), pl.col("repeats").sum()))
        return rows

    def refuse_overlap(self) -> None:
        """Call it once every row has been settled."""
        if not self._hours:
            return
        hours = pl.concat(self._hours).group_by("hour").sum()
        telling = int(
            hours.filter(pl.col("repeats") >= _OVERLAP_SHARE * pl.col("len"))["repeats"].sum()
        )
        if telling and telling >= min(
            _FEWEST_TELLING_ROWS, _OVERLAP_SHARE * int(hours["len"].sum())
        ):
            raise JobFailure(
                "overlapping_uploads",
                f"The files of the source {self._source.name!r} seem to overlap: {telling:,} rows "
                "are in more than one. Say whether they are the same events. If a later export has "
                "changed any, map an event id instead, or both versions will count.",
                remedies=[
                    Remedy("repeated_events", words, {"repeated_events": way})
                    for way, words in _WAYS.items()
                ],
                details={"source_id": self._source.id, "n_repeated_rows": telling},
            )


def _is_repeat(rows: pl.DataFrame) -> pl.Series:
    """The nth copy of a row in one file repeats the nth copy in an earlier file, if any."""
    tied = np.flatnonzero(is_tied(rows))
    content = [name for name in rows.columns if name != "file"]
    copies = rows[tied].with_columns(copy=pl.int_range(pl.len()).over(*content, "file"))
    repeated = np.zeros(rows.height, dtype=np.bool_)
    repeated[tied] = ~copies.select(pl.struct(*content, "copy").is_first_distinct()).to_series()
    return pl.Series(repeated)

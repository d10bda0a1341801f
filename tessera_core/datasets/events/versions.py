"""A partition's events as they stand after all corrections, and as they were known before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metrics_core.arrays import Integers
from tessera_core.datasets.events.corrections import EARLIEST, NO_CHANGES
from tessera_core.datasets.events.ordering import in_order


@dataclass(frozen=True)
class Revisions:
    lines: pl.DataFrame  # all lines of the entities with a correction, with `since` and `until`
    changes: pl.DataFrame
    as_events: Callable[[pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class Events:
    """Each frame has `entity`, `time`, `type` and the values, in order.

    `opens` is false for a line that only adds its values to an earlier event.
    """

    latest: pl.DataFrame
    revisions: Revisions | None = None

    @property
    def changes(self) -> pl.DataFrame:
        return self.revisions.changes if self.revisions else NO_CHANGES

    def moments(self) -> pl.DataFrame:
        """The `entity` and `time` of whatever is an event in some version, in order."""
        moments = self.latest.filter("opens").select("entity", "time")
        if self.revisions:
            return in_order(pl.concat([moments, self.revisions.lines.select(moments.columns)]))
        return moments

    def known_at(self, moment: int, owners: Integers) -> pl.DataFrame:
        """Of these entities alone."""
        is_wanted = pl.col("entity").is_in(pl.Series(owners, dtype=pl.Int64).implode())
        latest = self.latest.filter(is_wanted)
        if not self.revisions:
            return latest
        held = (pl.col("since") <= moment) & (pl.col("until") > moment)
        lines = self.revisions.lines.filter(is_wanted & held).drop("since", "until")
        unrevised = latest.join(self.changes, on="entity", how="anti")
        return in_order(pl.concat([unrevised, self.revisions.as_events(lines)]))


def as_known(
    sources: Sequence[Events], owners: Integers, cutoffs: Integers
) -> Iterator[tuple[Integers, list[pl.DataFrame]]]:
    """Groups of the targets that knew other versions than the latest, with each source's then."""
    changes = pl.concat(each.changes for each in sources)
    if changes.is_empty():
        return
    last = changes.group_by("entity").agg(pl.max("changed_at"))
    last_changes = pl.Series(owners, dtype=pl.Int64).replace_strict(*last, default=EARLIEST)
    stale = np.flatnonzero(cutoffs < last_changes.to_numpy())
    eras = np.searchsorted(np.unique(changes["changed_at"]), cutoffs[stale], side="right")
    for era in np.unique(eras):
        rows = stale[eras == era]
        moment, entities = int(cutoffs[rows[0]]), np.unique(owners[rows])
        yield rows, [each.known_at(moment, entities) for each in sources]


def count_changed_since(changes: list[pl.DataFrame], keys: pl.DataFrame) -> int:
    """The changes to a line that fell before one of its entity's cutoffs, made after that."""
    by_time = pl.concat(changes).sort("time")
    following = by_time.join_asof(
        keys.sort("cutoff"),
        left_on="time",
        right_on="cutoff",
        by="entity",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return following.filter(pl.col("cutoff") < pl.col("changed_at")).height

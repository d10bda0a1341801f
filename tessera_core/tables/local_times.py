"""From a zone's clock to UTC, for a whole column at once."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from tessera_core.tables.clocks import DAY, SECOND
from tessera_core.tables.zones import SPAN_SECONDS, changes_in_span, start_of_day

_SPAN = SPAN_SECONDS * SECOND
# Up to this many, working out every span in the range is quicker than finding those in use.
_FEW_SPANS = 32


class Instants(NamedTuple):
    """Microseconds since 1970. They differ in a repeated hour, and are null in a skipped one."""

    earlier: pl.Series
    later: pl.Series


def to_utc(ticks: pl.Series, timezone: str) -> Instants:
    """Midnight stands for a date, so it is its day's first instant whatever the clocks did."""
    rows = [
        (start * SECOND, before * SECOND, after * SECOND)
        for span in _spans(ticks)
        for start, (before, after) in changes_in_span(timezone, span)
    ]
    if len({row[1:] for row in rows}) == 1 and rows[0][1] == rows[0][2]:
        return Instants(*[ticks - rows[0][1]] * 2)
    starts, befores, afters = pl.DataFrame(rows, orient="row")
    places = starts.search_sorted(ticks.fill_null(starts[0]), side="right") - 1
    earlier, later = ticks - befores.gather(places), ticks - afters.gather(places)
    at_a_change = (earlier != later).fill_null(False)
    if not at_a_change.any():
        return Instants(earlier, later)
    is_skipped = (earlier > later).fill_null(False)
    dates = (at_a_change & (ticks % DAY == 0)).arg_true()
    midnights = ticks.gather(dates)
    firsts = {each: start_of_day(timezone, each // SECOND) for each in midnights.unique()}
    for instants in (earlier, later):
        instants.scatter(is_skipped.arg_true(), None)
        if firsts:
            instants.scatter(
                dates, midnights.replace_strict(firsts, return_dtype=pl.Int64) * SECOND
            )
    return Instants(earlier, later)


def _spans(ticks: pl.Series) -> Iterable[int]:
    first, last = (int(each) // _SPAN for each in (ticks.min(), ticks.max()))  # type: ignore[arg-type]
    if last - first < _FEW_SPANS:
        return range(first, last + 1)
    return (ticks // _SPAN).drop_nulls().unique().sort()

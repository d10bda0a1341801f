"""The one time-zone database, for files, flags and forms alike.

It is the `tzdata` package. The system's copy and the one built into polars each have their own age,
so they would read one time differently.
"""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

DAY_SECONDS = 86_400
SPAN_SECONDS = 512 * DAY_SECONDS
EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_FIRST, _LAST = (
    (each - EPOCH) // timedelta(seconds=1)
    for each in (datetime.min, datetime.max)  # noqa: DTZ901
)

# Seconds ahead of UTC, before and after any change of the clocks that skips or repeats a time.
UtcOffsets = tuple[int, int]


@cache
def zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text().split()) - {"Factory"}


def offsets_at(timezone: str, clock: int) -> UtcOffsets:
    """`clock` counts seconds since 1970 on the zone's own clocks."""
    local = EPOCH + timedelta(seconds=min(max(clock, _FIRST), _LAST))
    offsets = (_zone(timezone).utcoffset(local.replace(fold=fold)) for fold in (0, 1))
    before, after = (int(each.total_seconds()) if each else 0 for each in offsets)
    return before, after


def start_of_day(timezone: str, midnight: int) -> int | None:
    """A day's first instant in seconds since 1970, or None if the clocks skipped the whole day."""
    before, after = offsets_at(timezone, midnight)
    if before >= after:
        return midnight - before
    resumed = _next_change(timezone, midnight, midnight + after - before)
    return resumed - after if resumed < midnight + DAY_SECONDS else None


@lru_cache(maxsize=1024)
def changes_in_span(timezone: str, span: int) -> list[tuple[int, UtcOffsets]]:
    """The offsets at the start of a span of the zone's clocks, and from each change in it."""
    start = span * SPAN_SECONDS
    changes = [(start, offsets_at(timezone, start))]
    # No zone has changed its clocks and changed them back within a day.
    for day in range(start, start + SPAN_SECONDS, DAY_SECONDS):
        last = day + DAY_SECONDS - 1
        while offsets_at(timezone, last) != changes[-1][1]:
            change = _next_change(timezone, max(day - 1, changes[-1][0]), last)
            changes.append((change, offsets_at(timezone, change)))
    return changes


def _next_change(timezone: str, start: int, end: int) -> int:
    first = offsets_at(timezone, start)
    seconds = range(start, end + 1)
    return start + bisect_left(seconds, True, key=lambda each: offsets_at(timezone, each) != first)


@cache
def _zone(name: str) -> ZoneInfo:
    if name not in zone_names():
        raise KeyError(name)
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file, name)

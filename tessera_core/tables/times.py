"""The time rule: every cell becomes a UTC instant in microseconds, and nothing is guessed.

Finer digits round up, so that a time just after a cut-off never becomes equal to it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.cells import Fault, Parsed, null_where, read_distinct, spells_null
from tessera_core.tables.clocks import (
    DAY,
    SECOND,
    YEAR_10000,
    Clock,
    FormatFinder,
    counted_ticks,
    filled_in,
    has_ordered_dates,
    read_ordered_dates,
    scale_up,
    spelled_clock,
    standard_clock,
    unrivalled,
)
from tessera_core.tables.options import REPEATED_HOURS
from tessera_core.tables.time_patterns import (
    EVIDENT_TIMES,
    EXCEL_SERIAL,
    MONTH_FORMATS,
    ORDERED_TIMES,
    is_a_count,
    translate_time_format,
)
from tessera_core.tables.violations import UnusableFile
from tessera_core.tables.zones import SPAN_SECONDS, changes_in_span, start_of_day, zone_names

_IN_UTC = Remedy("timezone", "Read its times as UTC", {"timezone": "UTC"})
_IN_A_ZONE = Remedy(
    "timezone",
    "Name the zone that its times are in",
    {"timezone": "America/New_York"},
    is_example=True,
)
_IN_A_FORMAT = Remedy(
    "time_format",
    "Say how its times are spelled",
    {"time_format": "%d/%m/%Y %Hh%M"},
    is_example=True,
)

_EMPTY = Fault("empty_time", "The time is empty. Fill it in or remove the row.")
_UNREADABLE = Fault(
    "invalid_time",
    "This is not a date or time in a known spelling, such as 2026-03-01T14:05:09Z, or it is "
    "spelled otherwise than the rest of its column.",
)
_A_COUNT = Fault("invalid_time", "This time is a number, which does not say what it counts.")
_NOT_IN_FORMAT = Fault("invalid_time", "This is not a time in the format that was given.")
_TWO_READINGS = Fault(
    "ambiguous_date", "The dates in this column do not show which part is the day."
)
_OUT_OF_RANGE = Fault(
    "time_out_of_range", "The time is outside the years 1 to 9999. Correct it or remove the row."
)
_WRONG_UNIT = Fault(
    "time_out_of_range", "In the unit that was given, this time is before 1971 or after 9999."
)
_NO_ZONE = Fault("missing_timezone", "The time names no time zone.", (_IN_UTC, _IN_A_ZONE))
_SKIPPED = Fault(
    "nonexistent_time",
    "The clocks of the zone that was given skipped this time, so the times may be in another.",
    (_IN_UTC,),
)
_REPEATED = Fault(
    "ambiguous_time",
    "The clocks of the zone that was given showed this time twice.",
    tuple(
        Remedy("repeated_hour", f"Take the {each} of the two times", {"repeated_hour": each})
        for each in REPEATED_HOURS
    ),
)

_YEAR_1 = -719_162 * DAY
_YEAR_2100 = 47_482 * DAY
_UNIT_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}
_COUNTS = {
    "epoch_seconds": "seconds since 1970",
    "epoch_millis": "milliseconds since 1970",
    "epoch_micros": "microseconds since 1970",
    "epoch_nanos": "nanoseconds since 1970",
    EXCEL_SERIAL: "a spreadsheet's day numbers",
}
_PART_NAMES = {"d": "day", "m": "month", "y": "year", "Y": "year"}
_CELLS_TRIED = 1000

_SPAN = SPAN_SECONDS * SECOND
# Up to this many, working out every span in the range is quicker than finding those in use.
_FEW_SPANS = 32


@dataclass(frozen=True)
class TimeRule:
    date_formats: FormatFinder
    timezone: str | None = None
    time_format: str | None = None
    repeated_hour: str | None = None


def read_times(cells: pl.Series, rule: TimeRule) -> Parsed:
    if cells.dtype.is_temporal():
        return _from_timestamps(cells, rule)
    return read_distinct(cells, partial(_from_text, rule=rule))


def spells_time(text: pl.Series) -> pl.Series:
    """Where a trimmed cell is a time in any spelling but a count, however its column reads it."""
    patterns = [*EVIDENT_TIMES, *ORDERED_TIMES.values()]
    return filled_in(standard_clock(text), text, patterns).ticks.is_not_null()


def _from_timestamps(cells: pl.Series, rule: TimeRule) -> Parsed:
    if isinstance(cells.dtype, pl.Datetime):
        unit, is_local = _UNIT_NANOSECONDS[cells.dtype.time_unit], cells.dtype.time_zone is None
    else:
        unit, is_local = DAY * 1000, True
    ticks = cells.to_physical() if unit == 1000 else scale_up(cells.to_physical(), unit, 1000)
    clock = Clock(ticks, pl.repeat(is_local, len(cells), eager=True))
    return _as_instants(clock, rule, {_EMPTY: cells.is_null()})


def _from_text(text: pl.Series, *, rule: TimeRule) -> Parsed:
    clock, faults = _clock(text, rule)
    if clock.ticks.has_nulls():
        is_empty = spells_null(null_where(clock.ticks.is_not_null(), text)).fill_null(False)
        is_unread = clock.ticks.is_null() & ~is_empty
        if rule.time_format:
            faults[_NOT_IN_FORMAT] = is_unread
        else:
            faults[_A_COUNT] = is_unread & text.cast(pl.Float64, strict=False).is_not_null()
            faults[_UNREADABLE] = is_unread
        if is_unread.any():
            tried = [text.filter(each).head(_CELLS_TRIED) for each in (is_unread, ~is_empty)]
            remedies = _other_formats(pl.concat(tried), rule)
            faults = {replace(fault, remedies=remedies): mask for fault, mask in faults.items()}
        faults[_EMPTY] = is_empty
    return _as_instants(clock, rule, faults)


def _clock(text: pl.Series, rule: TimeRule) -> tuple[Clock, dict[Fault, pl.Series]]:
    time_format = rule.time_format
    if time_format and is_a_count(time_format):
        ticks, wrong_unit = counted_ticks(text, time_format)
        is_local = pl.repeat(time_format == EXCEL_SERIAL, len(text), eager=True)
        wrong_unit = wrong_unit.fill_null(False)
        return Clock(null_where(wrong_unit, ticks), is_local), {_WRONG_UNIT: wrong_unit}
    if time_format and time_format not in ORDERED_TIMES:
        return spelled_clock(text, translate_time_format(time_format)), {}
    clock = filled_in(standard_clock(text), text, EVIDENT_TIMES)
    if not (clock.ticks.has_nulls() and has_ordered_dates(text)):
        return clock, {}
    if time_format:
        # Such a format only says which part is the day, where a cell does not.
        clock, _ = read_ordered_dates(text, clock, [time_format])
        if has_ordered_dates(text.filter(clock.ticks.is_null())):
            clock, _ = read_ordered_dates(text, clock, unrivalled(time_format, rule.date_formats()))
        return clock, {}
    clock, in_doubt = read_ordered_dates(text, clock, rule.date_formats())
    return clock, {_TWO_READINGS: in_doubt}


def _other_formats(text: pl.Series, rule: TimeRule) -> tuple[Remedy, ...]:
    """Each format that reads more of these cells and loses none, and what else it would need."""
    is_read = _clock(text, rule)[0].ticks.is_not_null()
    in_doubt = _clock(text, replace(rule, time_format=None))[1].get(_TWO_READINGS, False)
    dates = rule.date_formats() if has_ordered_dates(text) else ()
    formats: list[Remedy] = []
    further: list[Remedy] = []
    for time_format in (None, *dates, *MONTH_FORMATS, *_COUNTS):
        clock, _ = _clock(text, replace(rule, time_format=time_format))
        ticks = clock.ticks
        if time_format in _COUNTS:
            ticks = null_where((ticks >= _YEAR_2100).fill_null(False), ticks)
        if ticks.count() > is_read.sum() and not ticks.filter(is_read | in_doubt).has_nulls():
            words = _describe(time_format, ticks)
            formats.append(Remedy("time_format", words, {"time_format": time_format}))
            faults = _as_instants(clock, rule, {}).faults.items()
            further += [each for fault, mask in faults if mask.any() for each in fault.remedies]
            if time_format is None:
                break
    return (*formats, *further) if formats or is_read.any() else (_IN_A_FORMAT,)


def _describe(time_format: str | None, ticks: pl.Series) -> str:
    if time_format is None:
        return "Read its times as they are spelled, with no format"
    if time_format in MONTH_FORMATS:
        return "If each month stands for its first day, read it as that"
    if time_format in _COUNTS:
        # The year lets the user notice a count from another start, such as SAS's from 1960.
        year = ticks.cast(pl.Datetime("us")).dt.year().max()
        return f"Read its times as {_COUNTS[time_format]}, which puts them around {year!s}"
    return f"Read its dates as {', '.join(_PART_NAMES[letter] for letter in time_format[1::3])}"


def _as_instants(clock: Clock, rule: TimeRule, faults: dict[Fault, pl.Series]) -> Parsed:
    out_of_range = _is_out_of_range(clock.ticks)
    ticks = null_where(out_of_range, clock.ticks).cast(pl.Int64)
    is_local = ticks.is_not_null() & clock.is_local
    if rule.timezone is None:
        faults = faults | {_NO_ZONE: is_local}
    elif is_local.any():
        if rule.timezone not in zone_names():
            raise UnusableFile(
                "unknown_timezone",
                "The time zone that was given is not known here.",
                remedies=[_IN_A_ZONE],
            )
        earlier, later = _to_utc(ticks, rule.timezone)
        faults = faults | {_SKIPPED: is_local & earlier.is_null()}
        if rule.repeated_hour is None:
            faults[_REPEATED] = is_local & (earlier != later)
        ticks = (later if rule.repeated_hour == "later" else earlier).zip_with(is_local, ticks)
        out_of_range |= _is_out_of_range(ticks)
    return Parsed(ticks.cast(pl.Datetime("us", "UTC")), faults | {_OUT_OF_RANGE: out_of_range})


def _is_out_of_range(ticks: pl.Series) -> pl.Series:
    return ((ticks < _YEAR_1) | (ticks >= YEAR_10000)).fill_null(False)


def _to_utc(ticks: pl.Series, timezone: str) -> tuple[pl.Series, pl.Series]:
    """The earlier and the later instant. They differ in a repeated hour; a skipped one has none.

    Midnight stands for a date, so it is its day's first instant whatever the clocks did.
    """
    rows = [
        (start * SECOND, before * SECOND, after * SECOND)
        for span in _spans(ticks)
        for start, (before, after) in changes_in_span(timezone, span)
    ]
    if len({row[1:] for row in rows}) == 1 and rows[0][1] == rows[0][2]:
        instants = ticks - rows[0][1]
        return instants, instants
    starts, befores, afters = pl.DataFrame(rows, orient="row")
    places = starts.search_sorted(ticks.fill_null(starts[0]), side="right") - 1
    earlier, later = ticks - befores.gather(places), ticks - afters.gather(places)
    at_a_change = (earlier != later).fill_null(False)
    if not at_a_change.any():
        return earlier, later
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
    return earlier, later


def _spans(ticks: pl.Series) -> Iterable[int]:
    first, last = (int(each) // _SPAN for each in (ticks.min(), ticks.max()))  # type: ignore[arg-type]
    if last - first < _FEW_SPANS:
        return range(first, last + 1)
    return (ticks // _SPAN).drop_nulls().unique().sort()

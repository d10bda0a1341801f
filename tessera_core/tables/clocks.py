"""What a column's cells say the clock showed, in one spelling or unit, before any zone applies."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from tessera_core.tables.cells import as_text, null_where
from tessera_core.tables.time_patterns import (
    EPOCH_UNIT_NANOSECONDS,
    EXCEL_SERIAL,
    MONTH_NUMBERS,
    ORDERED_TIMES,
    PLAIN_LOCAL_TIME,
    PLAIN_ZONED_TIME,
    RIVAL_FORMATS,
    STANDARD_TIME,
    WEEKDAY,
)
from tessera_core.tables.zones import DAY_SECONDS

SECOND = 1_000_000
DAY = DAY_SECONDS * SECOND
YEAR_10000 = 2_932_897 * DAY
_YEAR_1971 = 365 * DAY
_EXCEL_SERIAL_OF_1970 = 25_569

# Finding a column's formats can take a pass over the file, so the rule asks only if it matters.
FormatFinder = Callable[[], Sequence[str]]

_ORDERED_DATE = (
    rf"(?i)^{WEEKDAY}([0-9]{{1,2}}[-/.] ?[0-9]{{1,2}}[-/.] ?(?:[0-9]{{4}}|[0-9]{{2}}))(?:[, ]|$)"
)
_STANDARD_DAY = r"^[0-9]{4}-[0-9]{2}-([0-9]{2})"


class Clock(NamedTuple):
    ticks: pl.Series  # microseconds since 1970, less any offset; null where a cell is not read
    is_local: pl.Series  # where no zone was given


def standard_clock(text: pl.Series) -> Clock:
    """What `spelled_clock` gives for standard times, but several times faster for plain ones."""
    clock = _plain_clock(text, PLAIN_ZONED_TIME, "UTC")
    is_local = clock.is_null()
    if clock.has_nulls():
        unzoned = null_where(~is_local, text).str.strip_suffix(" UTC")
        clock = clock.fill_null(_plain_clock(unzoned, PLAIN_LOCAL_TIME, None))
        is_local &= ~text.str.ends_with(" UTC")
    return filled_in(Clock(clock, is_local), text, [STANDARD_TIME])


def filled_in(clock: Clock, text: pl.Series, patterns: Iterable[str]) -> Clock:
    """Reads each cell that is still unread by the first pattern that fits it."""
    for pattern in patterns:
        if not clock.ticks.has_nulls():
            break
        unread = clock.ticks.is_null().arg_true()
        places = unread.filter(text.gather(unread).str.contains(f"^{pattern}$"))
        if len(places):
            found = spelled_clock(text.gather(places), pattern)
            clock = Clock(
                *(a.clone().scatter(places, b) for a, b in zip(clock, found, strict=True))
            )
    return clock


def _plain_clock(text: pl.Series, pattern: str, zone: str | None) -> pl.Series:
    """Null for the cells that do not match, and for all if one names a day that does not exist."""
    plain = null_where(~text.str.contains(f"^{pattern}$"), text)
    try:
        return pl.Series(plain.to_arrow().cast(pa.timestamp("us", zone))).to_physical()
    except pa.ArrowInvalid:
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)


def spelled_clock(text: pl.Series, pattern: str) -> Clock:
    parts = text.str.extract_groups(f"^{pattern}$").struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name) if name in parts.columns else pl.lit(None, pl.String)

    def number(name: str) -> pl.Expr:
        return part(name).cast(pl.Int64)

    named_month = part("month_name").str.to_lowercase().replace_strict(MONTH_NUMBERS, default=None)
    half_day = (part("half_day").str.to_lowercase() == "p").cast(pl.Int64)
    fraction = part("fraction").str.strip_chars_end("0").fill_null("")
    offset_sign = pl.when(part("offset_hours").str.starts_with("-")).then(-1).otherwise(1)
    numbers = parts.lazy().select(
        # Two-digit years run from 1969 to 2068, as in POSIX.
        year=pl.coalesce(number("year"), (number("short_year") + 31) % 100 + 1969),
        month=pl.coalesce(number("month"), named_month),
        day=number("day") if "day" in parts.columns else 1,
        hour=pl.when(half_day.is_null())
        .then(number("hour").fill_null(0))
        .when(number("hour").is_between(1, 12))
        .then(number("hour") % 12 + 12 * half_day),
        minute=number("minute").fill_null(0),
        second=number("second").fill_null(0),
        microsecond=fraction.str.head(6).str.pad_end(6, "0").cast(pl.Int64)
        + (fraction.str.len_bytes() > 6),
        offset=number("offset_hours").fill_null(0) * 60
        + offset_sign * number("offset_minutes").fill_null(0),
        is_local=part("zone").is_null(),
    )
    year, month, day, hour, minute, second = map(
        pl.col, ("year", "month", "day", "hour", "minute", "second")
    )
    date = (year * 10_000 + month * 100 + day).cast(pl.String).str.zfill(8)
    days = date.str.to_date("%Y%m%d", strict=False).cast(pl.Int64)
    seconds = ((days * 24 + hour) * 60 + minute - pl.col("offset")) * 60 + second
    exists = (year > 0) & (hour < 24) & (minute < 60) & (second < 60)
    clock = pl.when(exists).then(seconds * SECOND + pl.col("microsecond"))
    result = numbers.select("is_local", clock=clock).collect()
    return Clock(result["clock"], result["is_local"])


def counted_ticks(text: pl.Series, time_format: str) -> tuple[pl.Series, pl.Series]:
    """Microseconds from a count of units, and where the count is too far off to be in that unit."""
    count = text.cast(pl.Float64, strict=False).fill_nan(None)
    if time_format == EXCEL_SERIAL:
        # A serial number is a rounded fraction of a day, good to about a second.
        estimate = ((count - _EXCEL_SERIAL_OF_1970) * DAY_SECONDS).round() * SECOND
        clock = estimate.cast(pl.Int64, strict=False)
    else:
        unit = EPOCH_UNIT_NANOSECONDS[time_format]
        estimate = count * (unit / 1000)
        billionths = text.cast(pl.Decimal(38, 9), strict=False).to_physical()
        clock = scale_up(billionths, 1, 10**12 // unit)
    return clock, ~estimate.is_between(float(_YEAR_1971), float(YEAR_10000))


def scale_up(counts: pl.Series, factor: int, divisor: int) -> pl.Series:
    """counts × factor / divisor, rounded up, in integers too wide to wrap around."""
    return pl.select(
        (pl.lit(counts).cast(pl.Int128) * factor + (divisor - 1)) // divisor
    ).to_series()


def has_ordered_dates(text: pl.Series) -> bool:
    return text.str.contains(_ORDERED_DATE).any()


def weigh_date_formats(column: Iterable[pl.Series]) -> list[str]:
    """Of each group of rival formats, those that fit the most cells."""
    fits: Counter[str] = Counter()
    latest_standard_day = ""
    for cells in column:
        distinct, uses = cells.alias("cell").value_counts()
        text = as_text(distinct)
        found = pl.DataFrame({"date": text.str.extract(_ORDERED_DATE), "uses": uses})
        dates, counts = found.drop_nulls().group_by("date").sum()
        for each, pattern in ORDERED_TIMES.items():
            if dates.str.contains(f"^{pattern}$").any():
                is_read = spelled_clock(dates, pattern).ticks.is_not_null()
                fits[each] += int(counts.filter(is_read).sum())
        latest = text.str.extract(_STANDARD_DAY).max()
        latest_standard_day = max(latest_standard_day, str(latest or ""))
    formats = []
    for rivals in RIVAL_FORMATS:
        most = max(fits[each] for each in rivals)
        # A spreadsheet with the other order swaps the dates it can read, and leaves the rest.
        may_be_swapped = "" < latest_standard_day <= "12" and not all(map(fits.get, rivals[:2]))
        if most and not may_be_swapped:
            formats += [each for each in rivals if fits[each] == most]
    return formats


def read_ordered_dates(
    text: pl.Series, clock: Clock, formats: Sequence[str]
) -> tuple[Clock, pl.Series]:
    """Adds the cells that rival formats read alike, and tells where they differ."""
    ticks, is_local = clock
    in_doubt = pl.repeat(False, len(text), eager=True)
    for rivals in RIVAL_FORMATS:
        if readings := [
            spelled_clock(text, ORDERED_TIMES[each]) for each in formats if each in rivals
        ]:
            first, *others = readings
            for other in others:
                in_doubt |= first.ticks.ne_missing(other.ticks)
            is_local = first.is_local.zip_with(ticks.is_null(), is_local)
            ticks = ticks.fill_null(null_where(in_doubt, first.ticks))
    return Clock(ticks, is_local), in_doubt


def unrivalled(time_format: str, formats: Sequence[str]) -> list[str]:
    """Those of the column's formats that are for other cells than this one is."""
    rivals = next(group for group in RIVAL_FORMATS if time_format in group)
    return [each for each in formats if each not in rivals]

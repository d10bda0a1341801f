"""The time rule: every cell becomes a UTC instant in microseconds, and nothing is guessed.

Finer digits round up, so that a time just after a cut-off never becomes equal to it.
"""

from functools import partial

import polars as pl
import pyarrow as pa

from foundation.tables.cells import Fault, Reading, null_where, read_distinct, spells_null
from foundation.tables.time_patterns import (
    EPOCH_UNIT_NANOSECONDS,
    EXCEL_SERIAL,
    MONTH_NAMES,
    PLAIN_LOCAL_TIME,
    PLAIN_ZONED_TIME,
    STANDARD_TIME,
    translate_time_format,
)
from foundation.tables.violations import UnusableFile

_EMPTY = Fault("empty_time", "The time is empty. Fill it in or remove the row.")
_NOT_STANDARD = Fault(
    "invalid_time",
    "This is not an RFC 3339 time such as 2026-03-01T14:05:09Z. For another spelling set the "
    'option time_format, such as "%m/%d/%Y %H:%M", "epoch_seconds" or "excel_serial".',
)
_NOT_IN_FORMAT = Fault(
    "invalid_time", "This is not a time in the given time_format. Correct the cell or the option."
)
_OUT_OF_RANGE = Fault(
    "time_out_of_range", "The time is outside the years 1 to 9999. Correct it or remove the row."
)
_WRONG_UNIT = Fault(
    "time_out_of_range",
    "In the unit that time_format names, this time is before 1971 or after 9999. Choose between "
    "epoch_seconds, epoch_millis, epoch_micros, epoch_nanos and excel_serial.",
)
_NO_ZONE = Fault(
    "missing_timezone",
    'The time has no UTC offset. Set the option timezone, such as "UTC" or "America/New_York".',
)
_SKIPPED = Fault(
    "nonexistent_time",
    "The clocks skipped this time in the given timezone. Check the option timezone, "
    "or export times with their UTC offsets.",
)
_REPEATED = Fault(
    "ambiguous_time",
    "The clocks showed this time twice in the given timezone. Export times with their UTC offsets.",
)

_SECOND = 1_000_000
_DAY_SECONDS = 86_400
_DAY = _DAY_SECONDS * _SECOND
_YEAR_1 = -719_162 * _DAY
_YEAR_1971 = 365 * _DAY
_YEAR_10000 = 2_932_897 * _DAY
_EXCEL_SERIAL_OF_1970 = 25_569
_UNIT_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(MONTH_NAMES, 1) for spelling in (name, name[:3])
}


def read_times(cells: pl.Series, *, timezone: str | None, time_format: str | None) -> Reading:
    if cells.dtype.is_temporal():
        return _from_timestamps(cells, timezone)
    return read_distinct(cells, partial(_from_text, timezone=timezone, time_format=time_format))


def _from_timestamps(cells: pl.Series, timezone: str | None) -> Reading:
    if isinstance(cells.dtype, pl.Datetime):
        unit, is_local = _UNIT_NANOSECONDS[cells.dtype.time_unit], cells.dtype.time_zone is None
    else:
        unit, is_local = _DAY * 1000, True
    clock = cells.to_physical() if unit == 1000 else _scale_up(cells.to_physical(), unit, 1000)
    return _as_instants(clock, is_local, timezone, {_EMPTY: cells.is_null()})


def _from_text(text: pl.Series, *, timezone: str | None, time_format: str | None) -> Reading:
    is_local: pl.Series | bool
    if time_format == EXCEL_SERIAL or time_format in EPOCH_UNIT_NANOSECONDS:
        is_local = time_format == EXCEL_SERIAL
        clock, wrong_unit = _counted_clock(text, time_format)
        faults = {_WRONG_UNIT: wrong_unit}
    else:
        pattern = time_format and translate_time_format(time_format)
        clock, is_local = _spelled_clock(text, pattern) if pattern else _standard_clock(text)
        faults = {}
    if clock.has_nulls():
        unreadable = _NOT_IN_FORMAT if time_format else _NOT_STANDARD
        is_empty = spells_null(null_where(clock.is_not_null(), text))
        faults |= {_EMPTY: is_empty, unreadable: clock.is_null()}
    return _as_instants(clock, is_local, timezone, faults)


def _counted_clock(text: pl.Series, time_format: str) -> tuple[pl.Series, pl.Series]:
    """Microseconds from a count of units, and where the count is too far off to be in that unit."""
    count = text.cast(pl.Float64, strict=False).fill_nan(None)
    if time_format == EXCEL_SERIAL:
        # A serial number is a rounded fraction of a day, good to about a second.
        estimate = ((count - _EXCEL_SERIAL_OF_1970) * _DAY_SECONDS).round() * _SECOND
        clock = estimate.cast(pl.Int64, strict=False)
    else:
        unit = EPOCH_UNIT_NANOSECONDS[time_format]
        estimate = count * (unit / 1000)
        billionths = text.cast(pl.Decimal(38, 9), strict=False).to_physical()
        clock = _scale_up(billionths, 1, 10**12 // unit)
    return clock, ~estimate.is_between(float(_YEAR_1971), float(_YEAR_10000))


def _standard_clock(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """What `_spelled_clock` gives for standard times, but several times faster for plain ones."""
    clock = _plain_clock(text, PLAIN_ZONED_TIME, "UTC")
    is_local = clock.is_null()
    if clock.has_nulls():
        unzoned = null_where(~is_local, text).str.strip_suffix(" UTC")
        clock = clock.fill_null(_plain_clock(unzoned, PLAIN_LOCAL_TIME, None))
        is_local &= ~text.str.ends_with(" UTC")
    if clock.has_nulls():
        others = clock.is_null().arg_true()
        other_clock, other_is_local = _spelled_clock(text.gather(others), STANDARD_TIME)
        clock.scatter(others, other_clock)
        is_local.scatter(others, other_is_local)
    return clock, is_local


def _plain_clock(text: pl.Series, pattern: str, zone: str | None) -> pl.Series:
    """Null for the cells that do not match, and for all if one names a day that does not exist."""
    plain = null_where(~text.str.contains(f"^{pattern}$"), text)
    try:
        return pl.Series(plain.to_arrow().cast(pa.timestamp("us", zone))).to_physical()
    except pa.ArrowInvalid:
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)


def _spelled_clock(text: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
    """Microseconds from the parts of a time, less any offset, and where no zone was given."""
    parts = text.str.extract_groups(f"^{pattern}$").struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name) if name in parts.columns else pl.lit(None, pl.String)

    def number(name: str) -> pl.Expr:
        return part(name).cast(pl.Int64)

    named_month = part("month_name").str.to_lowercase().replace_strict(_MONTH_NUMBERS, default=None)
    half_day = (part("half_day").str.to_lowercase() == "p").cast(pl.Int64)
    fraction = part("fraction").str.strip_chars_end("0").fill_null("")
    offset_sign = pl.when(part("offset_hours").str.starts_with("-")).then(-1).otherwise(1)
    numbers = parts.lazy().select(
        # Two-digit years run from 1969 to 2068, as in POSIX.
        year=pl.coalesce(number("year"), (number("short_year") + 31) % 100 + 1969),
        month=pl.coalesce(number("month"), named_month),
        day=number("day"),
        hour=pl.coalesce(number("hour"), number("clock_hour") % 12 + 12 * half_day, 0),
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
    clock = pl.when(exists).then(seconds * _SECOND + pl.col("microsecond"))
    result = numbers.select("is_local", clock=clock).collect()
    return result["clock"], result["is_local"]


def _as_instants(
    clock: pl.Series,
    is_local: pl.Series | bool,
    timezone: str | None,
    faults: dict[Fault, pl.Series],
) -> Reading:
    """Instants from microseconds since 1970, counted on the zone's clock where `is_local`."""
    out_of_range = _is_out_of_range(clock)
    clock = null_where(out_of_range, clock).cast(pl.Int64)
    is_local = clock.is_not_null() & is_local
    if timezone is None:
        faults = faults | {_NO_ZONE: is_local}
    elif is_local.any():
        earliest, latest = (_to_utc(clock, timezone, which) for which in ("earliest", "latest"))
        faults = faults | {
            _SKIPPED: is_local & earliest.is_null(),
            _REPEATED: is_local & (earliest != latest),
        }
        clock = earliest.zip_with(is_local, clock)
        out_of_range |= _is_out_of_range(clock)
    return Reading(clock.cast(pl.Datetime("us", "UTC")), faults | {_OUT_OF_RANGE: out_of_range})


def _to_utc(clock: pl.Series, timezone: str, ambiguous: str) -> pl.Series:
    local = clock.cast(pl.Datetime("us"))
    try:
        zoned = local.dt.replace_time_zone(
            timezone, ambiguous=pl.Series([ambiguous]), non_existent="null"
        )
    except pl.exceptions.ComputeError:
        # The system's zone database can be newer than the one built into polars.
        raise UnusableFile(
            "unknown_timezone",
            "The option timezone names a zone that is not known here. "
            "Name another with the same clocks, or export times with their UTC offsets.",
        ) from None
    return zoned.to_physical()


def _is_out_of_range(clock: pl.Series) -> pl.Series:
    return ((clock < _YEAR_1) | (clock >= _YEAR_10000)).fill_null(False)


def _scale_up(counts: pl.Series, factor: int, divisor: int) -> pl.Series:
    """counts × factor / divisor, rounded up, in integers too wide to wrap around."""
    return pl.select(
        (pl.lit(counts).cast(pl.Int128) * factor + (divisor - 1)) // divisor
    ).to_series()

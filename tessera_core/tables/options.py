"""Checks of file options and of typed times. Each raises ValueError with the remedy."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from tessera_core.tables.time_patterns import (
    EVIDENT_TIMES,
    MONTH_NUMBERS,
    ORDERED_TIMES,
    STANDARD_TIME,
    is_a_count,
    translate_time_format,
)
from tessera_core.tables.zones import DAY_SECONDS, EPOCH, offsets_at, start_of_day, zone_names

TIME_OPTIONS = ("timezone", "time_format", "repeated_hour")
# The options that any kind of file may have.
READING_OPTIONS = (*TIME_OPTIONS, "decimal_mark")
DecimalMark = Literal[".", ","]
RepeatedHour = Literal["earlier", "later"]
REPEATED_HOURS: tuple[RepeatedHour, ...] = get_args(RepeatedHour)

_NO_SUCH_TIME = "There is no such date or time in the years 1 to 9999."


def check_timezone(name: str) -> None:
    if name not in zone_names():
        raise ValueError("Give an IANA time zone name, such as UTC or America/New_York.")


def check_time_format(pattern: str) -> None:
    if not is_a_count(pattern):
        translate_time_format(pattern)


def parse_instant(text: str) -> datetime:
    """The UTC instant of a time in the API, which is RFC 3339 and has its offset."""
    parts = re.fullmatch(STANDARD_TIME, text.strip())
    if not parts or not parts["zone"]:
        raise ValueError("Give an RFC 3339 time with a UTC offset, such as 2026-03-01T00:00:00Z.")
    return parse_time(text)


def parse_time(text: str, timezone: str | None = None) -> datetime:
    """The UTC instant of a time typed in a flag or a form, read as a file's only cell would be.

    A time with no offset is in `timezone`, or else in UTC. A date is its day's first instant.

    >>> parse_time("24 Apr 2026", "Africa/Cairo").isoformat()
    '2026-04-23T22:00:00+00:00'
    """
    check_timezone(timezone := timezone or "UTC")
    clock, is_local = _only_reading(text.strip())
    try:
        return (_in_utc(clock, timezone) if is_local else clock).replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError(_NO_SUCH_TIME) from None


def _only_reading(text: str) -> tuple[datetime, bool]:
    def spelled(*patterns: str) -> list[re.Match[str]]:
        return [parts for pattern in patterns if (parts := re.fullmatch(pattern, text))]

    matches = spelled(STANDARD_TIME) or spelled(*EVIDENT_TIMES, *ORDERED_TIMES.values())
    if not matches:
        raise ValueError("Write it as a date, such as 2026-03-01, or as 2026-03-01T09:00+01:00.")
    readings = set()
    for parts in matches:
        with suppress(ValueError, OverflowError, KeyError):
            readings.add((_clock(parts.groupdict("")), not parts["zone"]))
    if len(readings) > 1:
        days = " or ".join(clock.date().isoformat() for clock, _ in sorted(readings))
        raise ValueError(f"This date could be {days}. Write the one you mean in that way.")
    if not readings:
        raise ValueError(_NO_SUCH_TIME)
    return readings.pop()


def _clock(parts: dict[str, str]) -> datetime:
    """The time that the parts spell, less any offset."""

    def number(name: str) -> int:
        return int(parts.get(name) or 0)

    year = number("year") if parts.get("year") else (number("short_year") + 31) % 100 + 1969
    month = MONTH_NUMBERS[parts["month_name"].lower()] if "month_name" in parts else number("month")
    hour = number("hour")
    if half_day := parts.get("half_day"):
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (half_day in "pP")
    fraction = parts["fraction"]
    sign = -1 if parts["offset_hours"].startswith("-") else 1
    day = EPOCH.replace(year, month, number("day"), hour, number("minute"), number("second"))
    return day + timedelta(
        microseconds=int(fraction[:6].ljust(6, "0")) + bool(fraction[6:].strip("0")),
        minutes=-(number("offset_hours") * 60 + sign * number("offset_minutes")),
    )


def _in_utc(local: datetime, timezone: str) -> datetime:
    seconds = (local - EPOCH) // timedelta(seconds=1)
    before, after = offsets_at(timezone, seconds)
    if before == after:
        return local - timedelta(seconds=before)
    is_date = not (seconds % DAY_SECONDS or local.microsecond)
    if is_date and (start := start_of_day(timezone, seconds)) is not None:
        return EPOCH + timedelta(seconds=start)
    raise ValueError(
        f"The clocks of {timezone} {'skipped' if before < after else 'repeated'} this time. "
        "Give it with its UTC offset, as in 2026-03-01T09:00:00+01:00."
    )

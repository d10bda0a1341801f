"""Checks of file options and of times in requests. Each raises ValueError with the remedy."""

import re
import zoneinfo
from datetime import UTC, datetime, timedelta
from functools import cache

from foundation.tables.time_patterns import (
    EPOCH_UNIT_NANOSECONDS,
    EXCEL_SERIAL,
    STANDARD_TIME,
    translate_time_format,
)


def check_timezone(name: str) -> None:
    if name not in _timezone_names():
        raise ValueError("Give an IANA time zone name, such as UTC or America/New_York.")


def check_time_format(pattern: str) -> None:
    if pattern not in EPOCH_UNIT_NANOSECONDS and pattern != EXCEL_SERIAL:
        translate_time_format(pattern)


def parse_instant(text: str) -> datetime:
    """The UTC instant of one time, read as a cell of a file without options would be."""
    parts = re.fullmatch(STANDARD_TIME, text.strip())
    if not parts or not parts["zone"]:
        raise ValueError("Give an RFC 3339 time with a UTC offset, such as 2026-03-01T00:00:00Z.")
    fraction = parts["fraction"] or ""
    offset = f"{parts['offset_hours'] or '+00'}:{parts['offset_minutes'] or '00'}"
    whole_seconds = "{year}-{month}-{day}T{hour}:{minute}:{second}".format(**parts.groupdict("00"))
    microseconds = int(fraction[:6].ljust(6, "0")) + bool(fraction[6:].strip("0"))
    try:
        instant = datetime.fromisoformat(whole_seconds + offset).astimezone(UTC)
        return instant + timedelta(microseconds=microseconds)
    except (ValueError, OverflowError):
        raise ValueError("There is no such date or time in the years 1 to 9999.") from None


@cache
def _timezone_names() -> frozenset[str]:
    # These two are files in the zone database, but not places.
    return frozenset(zoneinfo.available_timezones() - {"Factory", "localtime"})

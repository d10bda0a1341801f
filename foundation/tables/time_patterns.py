"""Spellings of a time, as regular expressions whose named groups are the parts of the time.

A `time_format` is translated here and not handed to strptime, which is lenient where it must not
be: it reads the year of 3/1/26 as 26 AD.
"""

import re

_FRACTION = r"(?:[.,](?P<fraction>[0-9]+))?"
_ZONE = (
    r"(?P<zone>[Zz]|UTC|GMT|"
    r"(?P<offset_hours>[+-](?:[01][0-9]|2[0-3]))(?::?(?P<offset_minutes>[0-5][0-9]))?)"
)

# RFC 3339 and its unambiguous relatives, in the syntax that Python and polars share.
STANDARD_TIME = (
    r"(?P<year>[0-9]{4})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})"
    r"(?:[Tt ](?P<hour>[0-9]{2}):(?P<minute>[0-9]{2})"
    rf"(?::(?P<second>[0-9]{{2}}){_FRACTION})?(?: ?{_ZONE})?)?"
)

# The commonest standard times, which a plain ISO 8601 parser reads alike if their day exists.
PLAIN_LOCAL_TIME = (
    r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
)
PLAIN_ZONED_TIME = PLAIN_LOCAL_TIME + r"(?:Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)"

EPOCH_UNIT_NANOSECONDS = {
    "epoch_seconds": 10**9,
    "%s": 10**9,
    "epoch_millis": 10**6,
    "epoch_micros": 10**3,
    "epoch_nanos": 1,
}
EXCEL_SERIAL = "excel_serial"

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_YEAR = "(?:19|20)[0-9]{2}"
_MONTH = f"(?:{'|'.join(f'{name}|{name[:3]}' for name in MONTH_NAMES)})"
_CLOCK = "[0-9]{1,2}:[0-5][0-9]"
_COMMON_DATES = (
    f"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    f"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    f"{_DAY}/{_DAY}/[0-9]{{2}}",
    f"{_DAY}[- ]{_MONTH}[- ](?:{_YEAR}|[0-9]{{2}})",
    f"{_MONTH} {_DAY},? {_YEAR}",
)
# Enough to tell a time from a category, though not to read it.
LOOKS_LIKE_A_TIME = (
    f"(?i)^(?:{STANDARD_TIME}|{_CLOCK}:[0-5][0-9](?:[.][0-9]+)?"
    f"|(?:[a-z]{{3,9}}, )?(?:{'|'.join(_COMMON_DATES)})(?:[T, @]+{_CLOCK}.*)?)$"
)

_MAX_FORMAT_LENGTH = 100
_TOKEN = re.compile(r"[.,]%f|%\.[369]?f|%[-:#]?.?| +|.")
_SYNONYMS = {
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    **dict.fromkeys([".%f", ",%f", "%.3f", "%.6f", "%.9f"], "%.f"),
    **dict.fromkeys(["%:z", "%#z", "%Z"], "%z"),
    **{f"%-{letter}": f"%{letter}" for letter in "mdHI"},
    "%e": "%d",
    "%B": "%b",
    "%A": "%a",
}
# Each directive's part of the time, and its pattern.
_DIRECTIVES = {
    "%Y": ("year", "(?P<year>[0-9]{4})"),
    "%y": ("year", "(?P<short_year>[0-9]{2})"),
    "%m": ("month", "(?P<month>[0-9]{1,2})"),
    "%b": ("month", "(?P<month_name>[a-z]{3,9})"),
    "%d": ("day", "(?P<day>[0-9]{1,2})"),
    "%a": ("weekday", "[a-z]{3,9}"),
    "%H": ("hour", "(?P<hour>[0-9]{1,2})"),
    "%I": ("hour", "(?P<clock_hour>0?[1-9]|1[0-2])"),
    "%p": ("half of the day", "(?P<half_day>[ap])m"),
    "%M": ("minute", "(?P<minute>[0-9]{2})"),
    "%S": ("second", "(?P<second>[0-9]{2})"),
    "%.f": ("fraction", _FRACTION),
    "%z": ("zone", _ZONE),
}
_RUN_TOGETHER = re.compile("(?:%[YymdHIMS]){2}")
_PART_NEEDS = {"minute": "hour", "second": "minute", "fraction": "second"}


def translate_time_format(time_format: str) -> str:
    """The polars pattern for a strftime format. ValueError unless it spells one whole time."""
    if len(time_format) > _MAX_FORMAT_LENGTH or not time_format.isprintable():
        raise ValueError(f"A time format has at most {_MAX_FORMAT_LENGTH} printable characters.")
    spelled_out = "".join(_SYNONYMS.get(token, token) for token in _TOKEN.findall(time_format))
    tokens = _TOKEN.findall(spelled_out)
    pattern = "".join(map(_translate_token, tokens))
    _check_parts([token for token in tokens if token in _DIRECTIVES])
    if _RUN_TOGETHER.search(spelled_out):
        # Without separators only the widths tell January 11 from November 1.
        pattern = pattern.replace("{1,2}", "{2}").replace("0?[1-9]", "0[1-9]")
    return f"(?i:{pattern})"


def _translate_token(token: str) -> str:
    if token in _DIRECTIVES:
        return _DIRECTIVES[token][1]
    if token.isspace():
        return r"\s+"
    if token.startswith("%") and token != "%%":
        raise ValueError(
            f"{token} is not supported in a time format. Use {' '.join(_DIRECTIVES)}, "
            "and .%f for a fraction of a second."
        )
    return rf"\x{{{ord(token[0]):x}}}"


def _check_parts(directives: list[str]) -> None:
    parts = [_DIRECTIVES[directive][0] for directive in directives]
    if not {"year", "month", "day"} <= set(parts):
        raise ValueError(
            "A time format needs a year, a month and a day, as in %m/%d/%Y %H:%M, or is one of "
            f"{', '.join(EPOCH_UNIT_NANOSECONDS)} and {EXCEL_SERIAL}."
        )
    for part in parts:
        if parts.count(part) > 1:
            raise ValueError(f"The time format gives the {part} twice.")
        if part in _PART_NEEDS and _PART_NEEDS[part] not in parts:
            raise ValueError(f"The time format gives the {part} but not the {_PART_NEEDS[part]}.")
    if ("%I" in directives) != ("%p" in directives):
        raise ValueError("A 12-hour time needs both %I and %p; a 24-hour time needs %H alone.")

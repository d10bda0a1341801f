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

MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(MONTH_NAMES, 1) for spelling in (name, name[:3])
} | {"sept": 9}

# What may stand around a date in any spelling. The spaces are those that programs put before PM.
_SPACE = "[ \u00a0\u202f]"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_TIME_OF_DAY = (
    rf"(?P<hour>[0-9]{{1,2}})[:.](?P<minute>[0-9]{{2}})(?:[:.](?P<second>[0-9]{{2}}){_FRACTION})?"
    rf"(?:{_SPACE}?(?P<half_day>[ap])\.?{_SPACE}?m\.?)?"
)
# After an offset, JavaScript, Java and Go also name the zone.
_ANY_ZONE = (
    r"(?: ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<offset_hours>[+-](?:[01]?[0-9]|2[0-3]))"
    r"(?::?(?P<offset_minutes>[0-5][0-9]))?(?: \([a-z ]+\)|\[[a-z/_]+\]| [a-z]{3,5})?))?"
)
_DAY_OF_MONTH = "(?P<day>[0-9]{1,2})"
_ORDINAL_DAY = f"{_DAY_OF_MONTH}(?:st|nd|rd|th)?"
_MONTH_NUMBER = "(?P<month>[0-9]{1,2})"
_MONTH_NAME = rf"(?P<month_name>{'|'.join(MONTH_NUMBERS)})\.?"
_FULL_YEAR = "(?P<year>[0-9]{4})"
_SHORT_YEAR = "(?P<short_year>[0-9]{2})"


def _with_any_time(date: str) -> str:
    # SAS and web servers put a colon before the time.
    gap = ",? +(?:[@-] |at )?" + ("|:" if _MONTH_NAME in date else "")
    return f"(?i:{WEEKDAY}{date}(?:(?:{gap}){_TIME_OF_DAY}{_ANY_ZONE})?)"


# Spellings in which each cell shows by itself which part is the day. The syntax is shared too.
EVIDENT_TIMES = (
    *map(
        _with_any_time,
        (
            rf"{_FULL_YEAR}(?:[-/]|[.年] ?){_MONTH_NUMBER}(?:[-/]|[.月] ?){_DAY_OF_MONTH}[.日]?",
            rf"{_ORDINAL_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?(?:{_FULL_YEAR}|{_SHORT_YEAR})",
            rf"{_MONTH_NAME}[-/ ] ?{_ORDINAL_DAY}(?:, ?|[-/ ])(?:{_FULL_YEAR}|{_SHORT_YEAR})",
            rf"{_FULL_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY_OF_MONTH}",
        ),
    ),
    rf"(?i:{WEEKDAY}{_MONTH_NAME} +{_DAY_OF_MONTH} {_TIME_OF_DAY}{_ANY_ZONE} {_FULL_YEAR})",
    r"(?i:(?P<year>(?:19|20)[0-9]{2})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"
    r"(?:[T _]?(?P<hour>[0-9]{2}):?(?P<minute>[0-9]{2})"
    rf"(?::?(?P<second>[0-9]{{2}}){_FRACTION})?{_ANY_ZONE})?)",
)

# Dates in digits that do not start with a whole year. Only its column tells how to read one.
# The formats of one group are the rival readings of the same cells.
RIVAL_FORMATS = tuple(
    tuple(separator.join(f"%{letter}" for letter in order) for order in orders)
    for separator in "/.-"
    for orders in (("dmY", "mdY"), ("dmy", "mdy", "ymd"))
)
_DIGITS = {"d": _DAY_OF_MONTH, "m": _MONTH_NUMBER, "Y": _FULL_YEAR, "y": _SHORT_YEAR}
_BETWEEN_DIGITS = {"/": "/", "-": "-", ".": r"\. ?"}
ORDERED_TIMES = {
    each: _with_any_time(_BETWEEN_DIGITS[each[2]].join(_DIGITS[letter] for letter in each[1::3]))
    for rivals in RIVAL_FORMATS
    for each in rivals
}

# A month may stand for its start or its end, so these are offered and never assumed.
MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%Y%m", "%m/%Y", "%m.%Y", "%b %Y", "%b-%Y", "%b%Y", "%b-%y")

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
# Enough to tell a feature column of times from one of categories, though not to read it.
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
    "%I": ("hour", "(?P<hour>0?[1-9]|1[0-2])"),
    "%p": ("half of the day", "(?P<half_day>[ap])m"),
    "%M": ("minute", "(?P<minute>[0-9]{2})"),
    "%S": ("second", "(?P<second>[0-9]{2})"),
    "%.f": ("fraction", _FRACTION),
    "%z": ("zone", _ZONE),
}
_RUN_TOGETHER = re.compile("(?:%[YymdHIMS]){2}")
_PART_NEEDS = {
    "weekday": "day",
    "hour": "day",
    "minute": "hour",
    "second": "minute",
    "fraction": "second",
}


def is_a_count(time_format: str) -> bool:
    return time_format in EPOCH_UNIT_NANOSECONDS or time_format == EXCEL_SERIAL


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
    if not {"year", "month"} <= set(parts):
        raise ValueError(
            "A time format needs a year and a month, as in %m/%d/%Y %H:%M, or is one of "
            f"{', '.join(EPOCH_UNIT_NANOSECONDS)} and {EXCEL_SERIAL}."
        )
    for part in parts:
        if parts.count(part) > 1:
            raise ValueError(f"The time format gives the {part} twice.")
        if part in _PART_NEEDS and _PART_NEEDS[part] not in parts:
            raise ValueError(f"The time format gives the {part} but not the {_PART_NEEDS[part]}.")
    if ("%I" in directives) != ("%p" in directives):
        raise ValueError("A 12-hour time needs both %I and %p; a 24-hour time needs %H alone.")

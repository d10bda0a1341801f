"""How numbers are written: under either decimal mark, and as 12%, $1,200.50 or (3.00)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from tessera_core.tables.cells import as_text, null_where

PERCENT = "%"
_CODES = "USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|INR|CNY|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|kr\\.?|zł|Kč"
CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CODES})"
_UNIT = f"{CURRENCY}|{PERCENT}"
# Accounts write zero as a dash beside the currency.
_DIGITS = r"[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?|-"
_AMOUNT = (
    rf"^(?P<lead>[-+−(]?)\s*(?P<before>{CURRENCY})?\s*(?P<sign>[-+−(]?)(?P<digits>{_DIGITS})"
    rf"(?P<close>[-)]?)\s*(?P<after>{_UNIT})?(?P<end>\)?)$"
)
_DRESSING = rf"{_UNIT}|\)$|[0-9]-$"
_SIGNS = {"": "", "+": "", "-": "-", "−": "-", "(|)": "-", "|-": "-"}

# The only plain numbers that a decimal comma reads otherwise.
POINT_OR_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING_SPACES = " \u00a0\u202f'’"


@dataclass(frozen=True)
class NumberStyle:
    """Of one column. Finding it can take a pass over the file, so a rule asks only if it must."""

    mark: Callable[[], str | None]
    unit: Callable[[], str | None]
    is_declared: bool = False  # whether the user gave the mark


PLAIN_STYLE = NumberStyle(mark=lambda: ".", unit=lambda: None)


def undressed(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each amount's signed digits and its unit, which is "" where it has none.

    Cells that are no amounts stay as they are.
    """
    units = pl.repeat("", len(text), eager=True)
    places = text.str.contains(_DRESSING).arg_true()
    if places.is_empty():
        return text, units
    parts = text.gather(places).str.extract_groups(_AMOUNT).struct.unnest()
    brackets = parts["lead"] + parts["sign"] + "|" + parts["close"] + parts["end"]
    sign = brackets.str.strip_suffix("|").replace_strict(_SIGNS, default=None)
    unit = parts["before"].fill_null(parts["after"]).fill_null("")
    is_dash = parts["digits"] == "-"
    has_two_units = parts["before"].is_not_null() & parts["after"].is_not_null()
    is_amount = sign.is_not_null() & ~has_two_units & ~(is_dash & unit.is_in(["", PERCENT]))
    digits = sign + null_where(is_dash.fill_null(False), parts["digits"]).fill_null("0")
    places = places.filter(is_amount)
    return (
        text.clone().scatter(places, digits.filter(is_amount)),
        units.scatter(places, unit.filter(is_amount)),
    )


def find_unit(column: Iterable[pl.Series]) -> str | None:
    """The one unit that a column's amounts have. Beside 12%, a bare 12 could be on either scale."""
    units: set[str] = set()
    has_bare_numbers = False
    for cells in column:
        digits, unit = undressed(as_text(cells.unique()))
        units.update(unit.unique())
        has_bare_numbers |= digits.filter(unit == "").str.contains("[1-9]").any()
    units.discard("")
    if len(units) != 1 or (PERCENT in units and has_bare_numbers):
        return None
    return units.pop()


def casts_doubt_on_point(cells: pl.Series) -> bool:
    """A column uses the point unless a cell has a comma or groups thousands, as money may."""
    cells = cells.filter(cells.cast(pl.Float64, strict=False).is_null())  # Far quicker to rule out.
    return cells.str.contains(rf",|\.[0-9]{{3}}(?:\.|\s*{CURRENCY})|{CURRENCY}.*\.[0-9]{{3}}").any()


def weigh_decimal_marks(column: Iterable[pl.Series]) -> str | None:
    """The mark of a column in doubt, or None when its cells show both or could be either."""
    needs_point = needs_comma = False
    for cells in column:
        text, _ = undressed(as_text(cells.unique()))
        with_point, with_comma = (parse_with_mark(text, mark).is_not_null() for mark in ".,")
        needs_point |= (with_point & ~with_comma).any()
        needs_comma |= (with_comma & ~with_point).any()
    if needs_point == needs_comma:
        return None
    return "." if needs_point else ","


def is_number(text: pl.Series) -> pl.Series:
    is_plain = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    if is_plain.all():
        return is_plain
    text, _ = undressed(text)
    return parse_with_mark(text, ".").is_not_null() | parse_with_mark(text, ",").is_not_null()


def parse_with_mark(text: pl.Series, mark: str) -> pl.Series:
    """Numbers written with this decimal mark, their thousands grouped or not."""
    separators = _OTHER_MARK[mark] + _GROUPING_SPACES
    text = text.str.replace("−", "-", literal=True)
    is_separated = text.str.contains(f"[{separators}]")
    if is_separated.any():
        groups = "|".join(f"(?:[{separator}][0-9]{{3}})+" for separator in separators)
        is_grouped = text.str.contains(f"^[+-]?[1-9][0-9]{{0,2}}(?:{groups})(?:[{mark}][0-9]*)?$")
        text = null_where(is_separated & ~is_grouped, text).str.replace_all(f"[{separators}]", "")
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)

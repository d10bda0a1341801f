"""Numbers as a spreadsheet shows them: 12%, $1,200.50, (3.00) and 3,50 €."""

from collections.abc import Iterable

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

"""A sheet as CSV, so that the rules for headers, ids, times and numbers are those of any file."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal
from zipfile import ZipFile

import fastexcel
import polars as pl

from tessera_core.tables.unpacking import only_part
from tessera_core.tables.unpacking.sheet_xml import check_sheet, padded_cells
from tessera_core.tables.violations import UnusableFile

_ROWS_PER_BLOCK = 1 << 12
_ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?"}
# A spreadsheet keeps 15 digits of a number, so a longer id is no longer what was typed.
_EXACT_BELOW = 1e15
_TIME_OF_DAY = r"^(?:1899-12-31|1904-01-01) ([0-9:.]+)$"  # on day 0 of either date system
_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:.]+$"
_MIDNIGHT = " 00:00:00"
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")


def sheet_as_csv(data: bytes, archive: ZipFile | None, chosen: str | None) -> Iterator[bytes]:
    try:
        table = _table(fastexcel.read_excel(data), archive, chosen)
    except BaseException as error:
        # The library panics on some damage, with a class that cannot be imported.
        if not isinstance(error, fastexcel.FastExcelError) and "Panic" not in type(error).__name__:
            raise
        if _ENCRYPTED_PACKAGE in data or "password protected" in str(error):
            message = "The workbook has a password. Save a copy without one."
            raise UnusableFile("encrypted_file", message) from None
        raise UnusableFile(
            "unparseable_file",
            "This cannot be read as a workbook. Open it in a spreadsheet, and save it as .xlsx.",
        ) from None
    for rows in table.iter_slices(_ROWS_PER_BLOCK):
        yield rows.write_csv(include_header=False).encode()


def _table(
    book: fastexcel.ExcelReader, archive: ZipFile | None, chosen: str | None
) -> pl.DataFrame:
    name, sheet = _choose(book, chosen)
    if archive:
        check_sheet(archive, name)
    # As text the library rounds to nine decimals, and as numbers it loses the text: so, both.
    texts = _texts(sheet)
    numbers = pl.DataFrame(_load(book, name, "float").to_arrow())
    columns = list(map(_spelled, texts, numbers))
    # Only as a boolean does it tell a number from text that spells one.
    are_long = [(each.abs() >= _EXACT_BELOW).fill_null(False) for each in numbers]
    if any(each.any() for each in are_long):
        booleans = pl.DataFrame(_load(book, name, "boolean").to_arrow())
        for column, number, is_long, truth in zip(
            columns, numbers, are_long, booleans, strict=True
        ):
            rows = (is_long & truth.is_not_null()).arg_true()
            column.scatter(rows, pl.Series(map(_with_exponent, number[rows]), dtype=pl.String))
    places = {each.absolute_index: each.index for each in sheet.selected_columns}
    for (index, width), cells in padded_cells(archive, name).items() if archive else ():
        if index in places:
            column = columns[places[index]]
            padded = pl.Series([row for row in cells if row < len(column)], dtype=pl.UInt32)
            padded = padded.filter(column[padded].str.contains("^[0-9]+$"))
            column.scatter(padded, column[padded].str.zfill(width))
    return pl.DataFrame([each for each in columns if each.null_count() < len(each)])


def _choose(book: fastexcel.ExcelReader, chosen: str | None) -> tuple[str, fastexcel.ExcelSheet]:
    """A hidden sheet is read only if it is named."""
    if chosen is not None and chosen in book.sheet_names:
        return chosen, _load(book, chosen, "string")
    names, sheet = [], None
    for name in book.sheet_names:
        loaded = _load(book, name, "string")
        if loaded.visible == "visible" and loaded.width:
            names.append(name)
            sheet = loaded
    name = only_part(names, chosen, "sheet")
    assert sheet
    return name, sheet


def _load(
    book: fastexcel.ExcelReader, name: str, dtype: Literal["string", "float", "boolean"]
) -> fastexcel.ExcelSheet:
    """From its first row, and with one type for all cells, so that nothing is guessed."""
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _texts(sheet: fastexcel.ExcelSheet) -> list[pl.Series]:
    """The library leaves an error cell empty, which would pass for a missing value."""
    batch, errors = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    found: dict[tuple[int, str], list[int]] = {}
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        found.setdefault((column, error.detail), []).append(row)
    for (column, detail), rows in found.items():
        kind = match[1] if (match := re.search(r"Error\((\w+)\)", detail)) else "Value"
        columns[column].scatter(rows, _ERRORS.get(kind, f"#{kind.upper()}!"))
    return columns


def _spelled(text: pl.Series, numbers: pl.Series) -> pl.Series:
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text).str.replace(_TIME_OF_DAY, "$1")
    is_time = text.str.contains(_TIME).fill_null(False)
    if text.filter(is_time).str.ends_with(_MIDNIGHT).all():
        text = text.str.strip_suffix(_MIDNIGHT).zip_with(is_time, text)
    return text


def _with_exponent(number: float) -> str:
    """Which the id rule refuses as rounded, and the number rule reads exactly."""
    return f"{Decimal(repr(number)).normalize():E}"

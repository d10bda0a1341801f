"""What the workbook library does not tell of a sheet, and whose loss would change its values."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from tessera_core.tables.violations import UnusableFile

_WORKBOOK, _STYLES, _ODS_CONTENT = "xl/workbook.xml", "xl/styles.xml", "content.xml"
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_ODS_ERROR = re.compile(rb'value-type="error"|<text:p>#([A-Z/0]+[!?]|N/A)<')


def check_sheet(archive: ZipFile, name: str) -> None:
    """Refuses cells that the library would give as empty or as 0, though they are neither."""
    files = archive.namelist()
    if _ODS_CONTENT in files and _ODS_ERROR.search(archive.read(_ODS_CONTENT)):
        message = "The workbook has cells with errors, which .ods can hide. Save it as .xlsx."
        raise UnusableFile("unparseable_file", message)
    if _WORKBOOK not in files or not _FORMULA.search(archive.read(_path_of(archive, name))):
        return
    # A program that cannot calculate writes no result, or else 0 and a request to calculate.
    settings = _tree(archive, _WORKBOOK).find("{*}calcPr")
    may_be_unset = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    first = None
    for cell in _cells(archive, name):
        if cell.find("{*}f") is not None:
            first, value = first or cell.get("r"), cell.findtext("{*}v")
            if not value and cell.get("t") not in ("str", "inlineStr"):
                raise _uncalculated(cell.get("r"))
            may_be_unset &= value == "0"
    if first and may_be_unset:
        raise _uncalculated(first)


def padded_cells(archive: ZipFile, name: str) -> dict[tuple[int, int], list[int]]:
    """The rows of numbers that are shown with leading zeros, by their column and their width."""
    if not {_WORKBOOK, _STYLES} <= set(archive.namelist()):
        return {}
    styles = _tree(archive, _STYLES)
    formats = {
        each.get("numFmtId"): len(code)
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
        if re.fullmatch("0{2,}", code := each.get("formatCode", ""))
    }
    widths = {
        str(place): formats[each.get("numFmtId")]
        for place, each in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if each.get("numFmtId") in formats
    }
    rows: dict[tuple[int, int], list[int]] = {}
    for cell in _cells(archive, name) if widths else ():
        width = widths.get(cell.get("s", "0")) if cell.get("t", "n") == "n" else None
        if width and (address := re.fullmatch("([A-Z]+)([1-9][0-9]*)", cell.get("r", ""))):
            column = sum(26**power * (ord(e) - 64) for power, e in enumerate(address[1][::-1]))
            rows.setdefault((column - 1, width), []).append(int(address[2]) - 1)
    return rows


def _uncalculated(address: str | None) -> UnusableFile:
    return UnusableFile(
        "uncalculated_formula",
        f"The formula in {(address or 'a cell')[:10]} has never been calculated. Open the "
        "workbook in a spreadsheet, recalculate it and save it, or write values in it.",
    )


def _cells(archive: ZipFile, name: str) -> Iterator[Element]:
    with archive.open(_path_of(archive, name)) as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith("}row"):
                yield from element
                element.clear()


def _path_of(archive: ZipFile, name: str) -> str:
    sheets = _tree(archive, _WORKBOOK).iterfind("{*}sheets/{*}sheet")
    ids = [v for e in sheets if e.get("name") == name for k, v in e.items() if k.endswith("}id")]
    for link in _tree(archive, "xl/_rels/workbook.xml.rels"):
        if link.get("Id") in ids:
            return "xl/" + link.get("Target", "").removeprefix("/").removeprefix("xl/")
    raise BadZipFile


def _tree(archive: ZipFile, path: str) -> Element:
    return fromstring(archive.read(path))

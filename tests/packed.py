"""Archives and workbooks, as bytes."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import pyarrow as pa
import xlsxwriter


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def zipped(members):
    file = BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def ods(cell):
    """A workbook of one cell, which is given as XML."""
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    table = f'<table:table table:name="s"><table:table-row>{cell}</table:table-row></table:table>'
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<m/>", "content.xml": table})


def workbook(sheets, *, hidden=(), **options):
    """A sheet is a frame or rows. A cell is a value, or one with its format and its result."""
    file = BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, **options}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            rows = [rows.columns, *rows.rows()] if isinstance(rows, pl.DataFrame) else rows
            for row, cells in rows.items() if isinstance(rows, dict) else enumerate(rows):
                for column, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
                    value, shown, *result = cell if isinstance(cell, tuple) else (cell, None)
                    style = shown and book.add_format({"num_format": shown})
                    sheet.write(row, column, value, style, *result)
    return file.getvalue()

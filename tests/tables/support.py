"""Small files, and what the reader makes of them."""

import csv
import io
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tessera_core.tables.layout import Limits
from tessera_core.tables.reader import DataFile
from tessera_core.tables.violations import UnusableFile

LIMITS = Limits(max_rows=1_000_000, max_columns=2000, max_decoded_bytes=256 << 20)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def read(data, *columns, file_format="csv", limits=LIMITS, layout=None):
    data = data.encode() if isinstance(data, str) else data
    return DataFile(data, file_format, limits, layout).read(columns)


def csv_text(rows, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def parquet_bytes(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def column_of(cells, **parquet_options):
    """A table with these cells in column x: from CSV for a list, from Parquet for an array."""
    if isinstance(cells, pa.Array):
        return read(parquet_bytes({"x": cells}, **parquet_options), "x", file_format="parquet")
    return read(csv_text([("x", "n"), *((cell, "row") for cell in cells)]), "x", "n")


def refusal(action, *args, **kwargs):
    with pytest.raises(UnusableFile) as caught:
        action(*args, **kwargs)
    return caught.value


def violations_of(table):
    try:
        table.raise_violations()
    except UnusableFile as error:
        return error.violations
    return []


def verdicts(table, rule, **options):
    """For each cell of column x, its value, or else the reason for its violation."""
    values = getattr(table, rule)("x", **options).to_list()
    for violation in violations_of(table):
        assert values[violation.row - 1] is None
        values[violation.row - 1] = violation.reason
    return values

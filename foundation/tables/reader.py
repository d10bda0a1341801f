"""From a file's bytes to a Table."""

from collections.abc import Sequence

from foundation.tables.csv_file import read_csv
from foundation.tables.layout import Layout, Limits
from foundation.tables.parquet_file import read_parquet
from foundation.tables.signatures import check_signature
from foundation.tables.table import Table
from foundation.tables.violations import UnusableFile

__all__ = ["Table", "read_table"]


def read_table(
    data: bytes,
    *,
    file_format: str,
    columns: Sequence[str],
    limits: Limits,
    layout: Layout | None = None,
) -> Table:
    """Reads the mapped `columns` of a "csv" or "parquet" file, or raises UnusableFile.

    With the `layout` of an earlier reading, nothing that it records is detected again.
    """
    check_signature(data, file_format)
    if file_format == "parquet":
        raw = read_parquet(data, columns, limits)
    else:
        raw = read_csv(data, columns, limits, layout)
    if raw.row_count <= 0:
        raise UnusableFile(
            "no_rows", "The file has column names but no rows. Check the export's filters."
        )
    return Table(raw, layout.decimal_marks if layout else {})

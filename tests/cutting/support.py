"""Cuts small files, and checks on the way what holds for every cut."""

import io

import pyarrow.parquet as pq

from tessera_core.tables.cutting import cut_rows
from tessera_core.tables.cutting.id_columns import IdColumn
from tessera_core.tables.reader import DataFile
from tests.tables.support import LIMITS

ID = "zq81@example.org"


def cut(data, *ids, file_format="csv", mapped=("id",), layout=None, columns=None, limits=LIMITS):
    data = data.encode() if isinstance(data, str) else data
    columns = columns or [IdColumn(mapped[0], tuple(mapped), layout)]
    result = cut_rows(DataFile(data, file_format, limits), columns, ids)
    assert (result.data is not None) == (result.outcome == "rewritten")
    assert result.reason or result.outcome != "kept"
    if result.data is not None:
        again = cut_rows(DataFile(result.data, file_format, limits), columns, ids)
        assert (again.outcome, again.reason) == ("untouched", result.reason)
        assert again.other_rows_naming_entity == result.other_rows_naming_entity
    return result


def cut_parquet(data, *ids, **options):
    return cut(data, *ids, file_format="parquet", **options)


def verdict(result):
    return result.outcome, result.reason


def written_by(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def opened(data, **options):
    return pq.ParquetFile(io.BytesIO(data), **options)

import io
import itertools
import re
import uuid
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from tessera_core.tables.cutting import cut_rows
from tessera_core.tables.cutting.id_columns import IdColumn
from tessera_core.tables.reader import DataFile
from tessera_core.tables.writing import write_table
from tests.cutting.support import cut
from tests.tables.support import LIMITS, column_of, read, verdicts

THEMSELVES = [
    *("007", "07", "7", "1234567890.1700000001", "1234567890.1700000002", "583920174.1772373900"),
    *("12.50", "007.0", "12.", "1e5", "12E+3", "Ann", "ann", "NA", "none", "0", "9007199254740993"),
]
REWRITTEN = {
    " a b\t": "a b",
    "12.0": "12",
    "-3.000": "-3",
    "0.0": "0",
    "-0.0": "0",
    '="00042"': "00042",
    "": "empty_entity_id",
    "  ": "empty_entity_id",
    **dict.fromkeys(["\\N", "NULL", " null ", "NaN", "nan", "<NA>", "#N/A"], "empty_entity_id"),
    "5.8392E+17": "rounded_entity_id",
    "5,8392E+17": "rounded_entity_id",
    "1e+16": "rounded_entity_id",
}


@pytest.mark.parametrize("container", [list, pa.array], ids=["csv", "parquet"])
def test_text_follows_the_id_rule(container):
    table = column_of(container([*THEMSELVES, *REWRITTEN]))
    assert verdicts(table, "entity_ids") == [*THEMSELVES, *REWRITTEN.values()]


def test_an_id_reads_alone_as_it_does_among_others():
    for cell, expected in REWRITTEN.items():
        assert verdicts(column_of([cell]), "entity_ids") == [expected]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([12, -1, None]), ["12", "-1", "empty_entity_id"]),
        (pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
        (pa.array([12.0, -0.0, 2.0**53 - 1]), ["12", "0", str(2**53 - 1)]),
        (pa.array([12.5, float("inf")]), ["invalid_entity_id"] * 2),
        (pa.array([float("nan")]), ["empty_entity_id"]),
        (pa.array([2.0**53, -1e300, None]), ["rounded_entity_id"] * 2 + ["empty_entity_id"]),
        (pa.array([7, 2**24], pa.float32()), ["7", "rounded_entity_id"]),
        (pa.array([Decimal("12.00"), Decimal("12.50")]), ["12", "invalid_entity_id"]),
        (pa.array([Decimal(10**45)]), [str(10**45)]),
        (pa.array(["b", "007", "b"]).dictionary_encode(), ["b", "007", "b"]),
        (pa.array(["é".encode()]), ["é"]),
        (pa.array([uuid.UUID(int=255).bytes], pa.uuid()), [str(uuid.UUID(int=255))]),
        (pa.nulls(1), ["empty_entity_id"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_typed_parquet_columns_follow_the_id_rule(cells, expected):
    assert verdicts(column_of(cells), "entity_ids") == expected


def test_a_caller_can_allow_empty_ids():
    for cells in (["", "\\N", "NULL", "7"], pa.array([None, float("nan"), None, 7.0])):
        assert verdicts(column_of(cells), "entity_ids", allow_empty=True) == [None] * 3 + ["7"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e+05", "99999"], "100000"),
        (["1.2e+07", "12000001"], "12000000"),
        (["1.23456E+05"], "123456"),
        # Rounded by a spreadsheet, and by C's %g, which would write no long id in full.
        (["1E+05", "99999"], "rounded_entity_id"),
        (["1.23457e+11", "99999"], "rounded_entity_id"),
        (["1.2e+09", "99999"], "rounded_entity_id"),
    ],
)
def test_an_exponent_is_read_only_where_no_digit_can_be_lost(cells, expected):
    assert verdicts(column_of(cells), "entity_ids")[0] == expected


def exported(ids):
    file = io.BytesIO()
    write_table([pl.DataFrame({"id": ids, "n": 1})], file, file_format="csv")
    return file.getvalue()


def test_exported_ids_are_safe_and_read_back():
    every = ["".join(each) for each in itertools.product("'-=+@a1", repeat=3)]
    for ids in (every, *([each] for each in ["-a", "'-a", "''=a", "'a", "-1", "'-1"])):
        data = exported(ids)
        assert read(data, "id").entity_ids("id").to_list() == ids
        assert not re.search(rb"^[-=+@](?![0-9]+,)", data, re.MULTILINE)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_guard_never_makes_one_entity_of_two(is_recorded):
    data = b"id,n\n-a,1\n'-a,2\n"
    table = read(data, "id")
    assert table.entity_ids("id").to_list() == ["-a", "'-a"]
    column = IdColumn("id", ("id",), table.layout if is_recorded else None)
    assert cut_rows(DataFile(data, "csv", LIMITS), [column], ["-a"]).data == b"id,n\n'-a,2\n"
    assert cut(exported(["-a", "'-a"]), "-a").data == exported(["'-a"])

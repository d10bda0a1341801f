"""Rows of other entities that name the id, in both formats."""

import pytest

from tests.cutting.support import ID, cut
from tests.tables.support import csv_text, parquet_bytes


@pytest.fixture(params=["csv", "parquet"])
def count_naming(request):
    def count(entity, cells, mapped=("id",), other_ids=()):
        columns = {"id": [entity] + ["other"] * len(cells), "x": [cells[0], *cells]}
        if request.param == "csv":
            data = csv_text([columns, *zip(*columns.values(), strict=True)])
        else:
            data = parquet_bytes(columns)
        result = cut(data, entity, *other_ids, file_format=request.param, mapped=mapped)
        assert (result.outcome, result.rows_removed) == ("rewritten", 1)
        assert result.reason == ("named_by_other_rows" if result.other_rows_naming_entity else None)
        return result.other_rows_naming_entity

    return count


@pytest.mark.parametrize("other_ids", [(), [f"user{n}" for n in range(20)]])
@pytest.mark.parametrize(
    ("entity", "cells", "expected"),
    [
        (ID, [ID, f"Sent by {ID}.", f"<{ID}>", f"x{ID}", f"{ID}s"], 3),
        ("7", ["7", "7.0", "3;7", "17", "a7", ""], 3),
        ("7", [7, 70, 3], 1),
        ("7", [7.0, 3.0], 1),
        ("7", [0.7, 7.0, 7.5], 0),
        ("7", ["2026-03-07T07:07:07Z", "3/7/2026 7:05", "Mar 7, 2026"], 0),
        ("1", [1, 0, 1], 0),
        ("1", [1, 2, None], 1),
        ("12345", ["12345;678", "12345.0", "/users/12345/", "0.12345", "12345.6", "123456"], 3),
        ("cust-1", ["cust-10", "cust-1", "xcust-1"], 1),
    ],
)
def test_what_names_an_id(count_naming, entity, cells, expected, other_ids):
    assert count_naming(entity, cells, other_ids=other_ids) == expected


@pytest.mark.parametrize(
    ("entity", "cells", "expected"),
    [("1", [1, 2], 0), ("yes", ["yes", "no"], 0), ("12345", [12345, 2], 1), (ID, [ID, ""], 1)],
)
def test_only_a_distinctive_id_counts_in_a_mapped_column(count_naming, entity, cells, expected):
    assert count_naming(entity, cells, mapped=("id", "x")) == expected


def test_an_id_cell_that_validation_refuses_is_reported_and_not_cut():
    result = cut(parquet_bytes({"id": [2.0**53, 7.5]}), str(2**53), "7", file_format="parquet")
    assert (result.outcome, result.other_rows_naming_entity) == ("untouched", 1)

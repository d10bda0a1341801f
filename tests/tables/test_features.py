import math
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.tables.support import column_of, read, refusal, utc, verdicts


def feature(cells):
    return verdicts(column_of(cells), "feature")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5", "", "NA", "many"], [1, 2.5, None, None, "invalid_number"]),
        (["0,5", "1,234", "inf"], [0.5, 1.234, "non_finite_number"]),
        (["TRUE", "false", "True", "3"], [1, 0, 1, 3]),
        (["1.0", "red", "", "\\N", "none"], ["1", "red", None, None, "none"]),
        (["yes", "no", "True"], ["yes", "no", "true"]),
        (["10.15.7", "1.2.10", "May", "12-34-5678"], ["10.15.7", "1.2.10", "May", "12-34-5678"]),
    ],
    ids=repr,
)
def test_most_cells_decide_between_numbers_and_categories(cells, expected):
    assert feature(cells) == feature(pa.array(cells)) == expected


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        (pa.array([True, False, None]), ["true", "false", ""]),
        (pa.array([7, None]), ["7", ""]),
        (pa.array([0.1, math.nan], pa.float32()), ["0.1", "NaN"]),
        (pa.array([Decimal("1.234")]), ["1.234"]),
        (pa.array(["b", None, "b"]).dictionary_encode(), ["b", "", "b"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_typed_parquet_columns_read_as_their_text_would(typed, text):
    assert repr(feature(typed)) == repr(feature(text))


@pytest.mark.parametrize("cells", [["", "NULL"], pa.nulls(2), pa.nulls(2, pa.date32())])
def test_an_empty_column_is_missing_numbers(cells):
    values = column_of(cells).feature("x")
    assert (values.dtype.is_float(), values.to_list()) == (True, [None, None])


@pytest.mark.parametrize(
    "cells",
    [
        *(["2026-03-01"], ["", "2026-03-01T14:05:09Z"], ["3/1/26 2:05 PM"], ["01.03.2026"]),
        *(["Mar 1, 2026 @ 14:05:09.120"], ["01-MAR-26"], ["14:05:09"], ["never", "2026/03/01"]),
        *(pa.array([date(2026, 3, 1)]), pa.array([utc(2026, 3, 1)])),
    ],
    ids=str,
)
def test_dates_and_times_are_refused(cells):
    error = refusal(feature, cells)
    assert (error.reason, "dates or times" in error.message) == ("unsupported_column_type", True)


def test_a_recorded_kind_outlives_the_rows_that_decided_it():
    table = read("x\nred\nblue\n7\n", "x")
    table.feature("x")
    assert read("x\n7\n", "x", layout=table.layout).feature("x").to_list() == ["7"]


def test_results_with_a_unit_are_read_past_their_first_rows():
    assert column_of(["12%"] * 150).measurements("x").to_list() == [0.12] * 150

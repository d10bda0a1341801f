"""Tables in memory, as the client sends them."""

from datetime import UTC, date, datetime
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tessera_site.client.files import is_frame, opened

COLUMNS = {"id": ["007", "b", "c"], "score": [0.5, None, 0.25]}
FRAMES = {
    "polars": lambda: pl.DataFrame(COLUMNS),
    "lazy": lambda: pl.LazyFrame(COLUMNS),
    "pandas": lambda: pd.DataFrame(COLUMNS).set_index("id"),
    "arrow": lambda: pa.table(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(max_chunksize=2),
    "duckdb": lambda: duckdb.from_arrow(pa.table(COLUMNS)),
}


def sent(frame):
    with opened(frame) as content:
        return pl.read_parquet(content.stream).to_dict(as_series=False)


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_sends_the_same_table(kind):
    assert is_frame(FRAMES[kind]())
    assert sent(FRAMES[kind]()) == COLUMNS


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Categorical(["a", None]), ["a", None]),
        (pd.Categorical([3, "a"]), ["3", "a"]),
        (pd.array([2**60 + 1, None], "Int64"), [2**60 + 1, None]),
        (pd.array([True, None], "boolean"), [True, None]),
        ([1001, "A7", None, float("nan"), pd.NA], ["1001", "A7", None, None, None]),
        ([2**70, 1], [str(2**70), "1"]),
        ([UUID(int=1)], [str(UUID(int=1))]),
        (pd.cut([1, 9], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (pd.period_range("2026-03", periods=1, freq="M"), ["2026-03"]),
        (pd.arrays.SparseArray([0.5, None]), ["0.5", None]),
        (
            [date(2026, 3, 1), datetime(2026, 3, 1, 9, tzinfo=UTC)],
            ["2026-03-01", "2026-03-01 09:00:00+00:00"],
        ),
    ],
)
def test_a_pandas_column_keeps_its_values(column, expected):
    assert sent(pd.DataFrame({"x": column})) == {"x": expected}


def test_names_that_are_not_text_become_text():
    assert list(sent(pd.DataFrame([[1, 2]]))) == ["0", "1"]
    grouped = pd.DataFrame(COLUMNS).groupby("id").agg({"score": ["min", "max"]})
    assert list(sent(grouped)) == ["id", "score_min", "score_max"]


@pytest.mark.parametrize("given", [[1], {"a": [1]}, pl.Series([1]), pd.Series([1])])
def test_what_is_no_table_is_named(given):
    with pytest.raises(TypeError, match=f"not {type(given).__name__}"):
        sent(given)

import random

import polars as pl
import pyarrow as pa

from tests.tables.support import column_of, read, refusal, verdicts, violations_of


def ignoring(cells, *indexes):
    table = column_of(cells)
    table.ignore(pl.Series([index in indexes for index in range(len(cells))]))
    return table


def test_ignored_cells_raise_nothing_and_are_null_only_if_faulty():
    table = ignoring(["x", "1", "x", ""], 0, 1)
    table.ignore(pl.Series([None, None, None, True]))
    table.flag(pl.Series([True, True, False, True]), column="x", reason="odd", message="Odd.")
    assert verdicts(table, "numbers") == [None, 1, "invalid_number", None]


def test_earlier_violations_and_ragged_rows_stay():
    table = read("id,score\n,x\na\n", "id", "score")
    table.ignore(table.entity_ids("id").is_null())
    table.numbers("score")
    assert [v.reason for v in violations_of(table)] == ["empty_entity_id", "ragged_row"]


def test_ignored_outcomes_do_not_refuse_a_column():
    options = {"positive_value": "won"}
    assert verdicts(ignoring(["lost", "open"], 1), "binary_outcomes", **options) == [0, 0]
    assert verdicts(ignoring(["lost", "open", "won"], 2), "binary_outcomes", **options) == [0, 0, 1]


def test_an_ignored_date_does_not_refuse_a_feature():
    assert verdicts(ignoring(["red", "2026-03-01"], 1), "feature")[0] == "red"


def test_bytes_that_are_not_text_refuse_a_column_only_where_they_are_heeded():
    generator = random.Random(0)
    edges = bytes.fromhex("41 80 8f 90 9f a0 bf c1 c2 df e0 e1 ed ef f0 f1 f4 f5")
    cells = [b"<%b>" % bytes(generator.choices(edges, k=n % 5)) for n in range(20_000)]
    texts = [cell.decode(errors="replace") for cell in cells]
    expected = [None if "\ufffd" in text else text for text in texts]
    table = column_of(pa.array(cells))
    assert refusal(table.classes, "x").reason == "unsupported_column_type"
    table.ignore(pl.Series(expected).is_null())
    assert verdicts(table, "classes") == expected

import subprocess
import sys

import polars as pl

from tests.tables.support import column_of, read, refusal, violations_of


def test_the_first_hundred_violations_are_listed_in_row_order_and_all_are_counted():
    table = read("id,score\n" + ",secret\n" * 150, "id", "score")
    table.numbers("score")
    table.entity_ids("id")
    error = refusal(table.raise_violations)
    assert (error.reason, error.violation_count) == ("invalid_rows", 300)
    assert [v.row for v in error.violations] == sorted([*range(1, 51)] * 2)
    assert error.message.startswith('The file has 300 faults, the first in row 1, column "score".')
    assert "secret" not in repr((error, error.violations))


def test_reading_a_column_twice_counts_its_faults_once():
    table = column_of(["1", "x2"])
    table.numbers("x")
    table.numbers("x")
    assert refusal(table.raise_violations).violation_count == 1


def test_a_callers_message_is_asked_for_only_where_it_is_listed():
    table = column_of(["a"] * 500)
    asked = []

    def describe(row):
        asked.append(row)
        return f"Row {row} conflicts."

    faulty = pl.Series([False, None] + [True] * 498)
    table.flag(faulty, column="x", reason="conflicting_scores", message=describe)
    assert violations_of(table)[0].message == "Row 3 conflicts."
    assert asked == list(range(3, 103))


def test_one_column_can_be_mapped_twice():
    table = read("Score\n1\n", "score", " SCORE")
    assert (table.numbers("score").item(), table.classes(" SCORE").item()) == (1, "1")


def test_the_modules_for_the_web_process_import_nothing_heavy():
    program = (
        "import sys; from tessera_core.tables import layout, options, violations;"
        "print({'polars', 'pyarrow', 'numpy', 'django'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

import random
from dataclasses import replace

import polars as pl
import pyarrow as pa
import pytest

from tessera_core.tables import csv_file, csv_text, parquet_file
from tessera_core.tables.reader import DataFile
from tessera_core.tables.violations import UnusableFile
from tests.tables import support
from tests.tables.support import LIMITS, parquet_bytes, read, refusal, utc

CELLS = {
    "id": ["a", " b", "é€", "12.0", "", "NULL", "1e+16", '="07"', "x\r\ny", "id"],
    "at": [
        *("2026-03-01T14:05:09Z", "2026-03-01 14:05:09.12+05:30", "2026-03-01 14:05:09", ""),
        *("2026-02-30T00:00:00Z", "2026-03-01", "2026-03-01 14:05:09 UTC", "soon"),
    ],
    "amount": ["7", "0.5", "0,5", "1.234", "1,234", "1.234.567", "1,234.5", "", "NaN", "-nan", "x"],
    "won": ["won", "lost", "Lost", "open", "", "NA"],
    "trait": ["1", "1.234", "0,5", "TRUE", "red", "none", "", "2026-03-01"],
    "skip": ["", "", "yes"],
}


def in_parts(data, *columns, consume, file_format="csv", limits=LIMITS, layout=None, **options):
    data = data.encode() if isinstance(data, str) else data
    return DataFile(data, file_format, limits, layout).read_in_parts(columns, consume, **options)


def values_of(table):
    table.ignore(table.classes("skip") == "yes")
    columns = [
        table.entity_ids("id", allow_empty=True),
        table.times("at", timezone="America/New_York"),
        table.numbers("amount", allow_empty=True),
        table.binary_outcomes("won", positive_value="won"),
        table.feature("trait"),
    ]
    return pl.DataFrame(columns)


def outcome(data, file_format, rows_per_part=None):
    """The rows and the layout or refusal, from one reading of all the rules."""
    frames = []
    try:
        if rows_per_part:
            layout = in_parts(
                data,
                *CELLS,
                file_format=file_format,
                consume=lambda table: frames.append(values_of(table)),
                rows_per_part=rows_per_part,
            )
        else:
            table = read(data, *CELLS, file_format=file_format)
            frames.append(values_of(table))
            table.raise_violations()
            layout = table.layout
        verdict = "read", layout.encoding, layout.decimal_marks["amount"], layout.feature_kinds
    except UnusableFile as error:
        if error.reason != "invalid_rows":
            return ("refused",), None
        verdict = error.reason, error.message, error.violations, error.violation_count
    return verdict, pl.concat(frames).rows()


def random_file(generator, file_format):
    count = generator.randint(1, 12)
    columns = {
        name: generator.choices(generator.sample(cells, generator.randint(1, 3)), k=count)
        for name, cells in CELLS.items()
    }
    if file_format == "parquet":
        return parquet_bytes(columns, row_group_size=generator.randint(1, 12))
    rows = list(zip(*columns.values(), strict=True))
    rows.insert(generator.randrange(count), generator.choice([[], [], [" ", ""], ["ragged"]]))
    encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return support.csv_text([list(CELLS), *rows]).encode(encoding)


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.slow
def test_parts_of_any_size_read_as_the_whole_file_does(file_format, monkeypatch):
    generator = random.Random(0)
    verdicts = set()
    for _ in range(60):
        data = random_file(generator, file_format)
        expected = outcome(data, file_format)
        verdicts.add(expected[0][0])
        with monkeypatch.context() as patch:
            patch.setattr(csv_file, "BLOCK_BYTES", generator.randint(100, 300))
            patch.setattr(csv_text, "CHUNK_BYTES", generator.randint(2, 50))
            patch.setattr(parquet_file, "_BATCH_ROWS", generator.randint(1, 5))
            for rows_per_part in (1, generator.randint(2, 13)):
                assert outcome(data, file_format, rows_per_part) == expected, data
    assert verdicts == {"read", "invalid_rows", "refused"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_no_row_is_lost_beyond_the_text_searched_for_the_header(encoding, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 300_001)
    ids = [f"Zoë €{number:020}" for number in range(100_000)]
    parts = []
    data = "\r\n".join(["id", *ids]).encode(encoding)
    in_parts(data, "id", consume=lambda t: parts.append(t.entity_ids("id")), rows_per_part=30_000)
    assert [len(part) for part in parts] == [30_000] * 3 + [10_000]
    assert pl.concat(parts).to_list() == ids


def test_a_late_cell_settles_the_decimal_mark_of_an_early_one():
    numbers = []

    def consume(table):
        numbers.extend(table.numbers("x"))

    layout = in_parts("x;n\n1,234;a\n7;a\n0,5;a\n", "x", "n", consume=consume, rows_per_part=1)
    assert (numbers, layout.decimal_marks) == ([1.234, 7, 0.5], {"x": ","})
    in_parts("x;n\n2,345;a\n", "x", consume=consume, layout=layout)
    assert numbers[-1] == 2.345


def test_the_layout_speaks_for_parts_that_the_consumer_passed_over():
    def consume(table):
        if table.first_row != 2:
            table.numbers("x")

    layout = in_parts("x;n\n1;a\n0,5;a\n2;a\n", "x", consume=consume, rows_per_part=1)
    assert layout.decimal_marks == {"x": ","}


def test_violations_of_all_the_parts_are_raised_together_with_the_files_row_numbers():
    def consume(table):
        faulty = table.numbers("x") == 1
        table.flag(faulty, column="x", reason="odd", message=lambda row: f"Row {row}.")

    error = refusal(in_parts, "x\n" + "0\n1\n" * 150, "x", consume=consume, rows_per_part=7)
    assert (error.reason, error.violation_count) == ("invalid_rows", 150)
    assert [(v.row, v.message) for v in error.violations] == [
        (row, f"Row {row}.") for row in range(2, 202, 2)
    ]


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_rows_are_limited_by_the_file_and_bytes_by_the_part(file_format):
    cells = [f"{number:0100}" for number in range(1000)]
    data = "\n".join(["x", *cells]) if file_format == "csv" else parquet_bytes({"x": cells})
    limits = replace(LIMITS, max_decoded_bytes=20_000)
    parts = []
    options = {"file_format": file_format, "consume": parts.append}
    in_parts(data, "x", limits=limits, rows_per_part=100, **options)
    assert [part.first_row for part in parts] == list(range(1, 1000, 100))
    error = refusal(in_parts, data, "x", limits=limits, rows_per_part=500, **options)
    assert error.reason == "too_large_decoded"
    error = refusal(in_parts, data, "x", limits=replace(LIMITS, max_rows=999), **options)
    assert error.reason == "too_many_rows"


def test_a_small_file_that_expands_enormously_is_refused_in_parts_too():
    cells = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * (1 << 20)])
    data = parquet_bytes({"x": cells}, compression="zstd", store_schema=False)
    options = {"file_format": "parquet", "limits": replace(LIMITS, max_decoded_bytes=8 << 20)}
    error = refusal(in_parts, data, "x", consume=pytest.fail, **options)
    assert error.reason == "too_large_decoded"


def test_typed_parquet_columns_stay_aligned():
    stamps = [utc(2026, 3, 1, 0, 0, second) for second in range(10)]
    columns = {"at": stamps, "id": pa.array(range(10))}
    data = parquet_bytes(columns, row_group_size=4, use_deprecated_int96_timestamps=True)
    rows = []

    def consume(table):
        rows.extend(zip(table.times("at"), table.numbers("id"), strict=True))

    in_parts(data, "at", "id", file_format="parquet", consume=consume, rows_per_part=3)
    assert rows == list(zip(stamps, range(10), strict=True))


def test_a_fault_after_the_first_parts_still_refuses_the_file():
    error = refusal(in_parts, 'x\na\nb\n"c\n', "x", consume=lambda table: None, rows_per_part=1)
    assert [(v.row, v.reason) for v in error.violations] == [(3, "unclosed_quote")]


def test_a_file_without_rows_reaches_no_consumer():
    assert refusal(in_parts, "x\n", "x", consume=pytest.fail).reason == "no_rows"


def test_the_consumers_own_error_is_not_taken_for_damage():
    def consume(table):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        in_parts(parquet_bytes({"x": [1]}), "x", file_format="parquet", consume=consume)

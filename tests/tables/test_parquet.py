import random
from dataclasses import replace
from datetime import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tessera_core.tables.violations import UnusableFile
from tests.reference_data import reference_file
from tests.tables.support import LIMITS, column_of, parquet_bytes, read, refusal, utc, verdicts

ID_COLUMNS = {
    "alltypes_dictionary": "id",
    "alltypes_plain": "string_col",
    "alltypes_tiny_pages": "id",
    "binary_truncated_min_max": "utf8_full_truncation",
    "byte_array_decimal": "value",
    "byte_stream_split_extended.gzip": "int64_byte_stream_split",
    "data_index_bloom_encoding_stats": "String",
    "data_index_bloom_encoding_with_length": "String",
    "datapage_v2.snappy": "b",
    "delta_encoding_optional_column": "c_customer_id",
    "delta_encoding_required_column": "c_customer_id:",
    "delta_length_byte_array": "FRUIT",
    "fixed_length_decimal": "value",
    "hadoop_lz4_compressed": "c0",
    "int32_decimal": "value",
    "int64_decimal": "value",
    "lz4_raw_compressed": "c0",
    "nullable.impala": "id",
    "sort_columns": "b",
}
# Buffers can outlive a test, so the pool that they came from must too.
WATCHED_POOL = pa.proxy_memory_pool(pa.default_memory_pool())


def read_parquet(data, *columns, **options):
    return read(data, *columns, file_format="parquet", **options)


def plain_id(value):
    if isinstance(value, bytes):
        return value.decode()
    return value.strip() if isinstance(value, str) else str(int(value))


@pytest.mark.parametrize(("name", "column"), ID_COLUMNS.items())
def test_files_from_other_writers_give_their_ids(name, column):
    path = reference_file(f"parquet/{name}.parquet")
    expected = [plain_id(value) for value in pq.read_table(path)[column].to_pylist()]
    assert read_parquet(path.read_bytes(), column).entity_ids(column).to_list() == expected


def test_int96_beyond_the_nanosecond_range_does_not_wrap_around():
    data = reference_file("parquet/int96_from_spark.parquet").read_bytes()
    assert read_parquet(data, "a").times("a").to_list() == [
        utc(2024, 1, 1, 20, 34, 56, 123_456),
        utc(2024, 1, 1, 1),
        utc(9999, 12, 31, 3),
        utc(2024, 12, 30, 23),
        None,
        None,
    ]


def test_a_column_is_found_after_nested_ones_and_despite_a_dot():
    data = parquet_bytes({"a": [{"b": 1, "c": [2]}], " A.b": [3]})
    assert read_parquet(data, "a.b").numbers("a.b").to_list() == [3]


@pytest.mark.parametrize(
    "cells", [[[1]], [{"a": 1}], [time(12)], [b"\xff"], [utc(2026, 3, 1)]], ids=repr
)
def test_a_column_of_another_kind_is_refused(cells):
    error = refusal(lambda: verdicts(column_of(pa.array(cells)), "entity_ids"))
    assert (error.reason, error.violations[0].column) == ("unsupported_column_type", "x")


@pytest.mark.parametrize("kind", [pa.string(), pa.binary(1 << 20)], ids=str)
def test_a_small_file_that_expands_enormously_is_refused_in_little_memory(kind):
    megabyte = pa.array(["x" * (1 << 20)]).cast(kind)
    cells = pa.DictionaryArray.from_arrays(pa.repeat(0, 200), megabyte)
    data = parquet_bytes({"x": cells}, compression="zstd", store_schema=False)
    usual_pool = pa.default_memory_pool()
    pa.set_memory_pool(WATCHED_POOL)
    try:
        error = refusal(read_parquet, data, "x", limits=replace(LIMITS, max_decoded_bytes=8 << 20))
    finally:
        pa.set_memory_pool(usual_pool)
    assert error.reason == "too_large_decoded"
    assert 0 < WATCHED_POOL.max_memory() < 100 << 20


def test_damaged_files_are_read_or_refused():
    columns = {"id": ["a", "b"] * 5, "at": [utc(2026, 3, 1)] * 10, "score": [0.5] * 10}
    whole = parquet_bytes(columns, compression="none", store_schema=False)
    generator = random.Random(0)
    reasons = set()
    for _ in range(300):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        try:
            table = read_parquet(bytes(data), *columns)
            values = table.entity_ids("id"), table.times("at"), table.numbers("score")
            assert {len(column) for column in values} == {table.row_count}
        except UnusableFile as error:
            reasons.add(error.reason)
    assert "unparseable_file" in reasons


def test_a_footer_that_contradicts_itself_does_not_abort_the_process():
    optional, required = b"\x25\x02\x18\x01x", b"\x25\x00\x18\x01x"
    data = parquet_bytes({"x": ["a", None]}).replace(optional, required)
    assert refusal(read_parquet, data, "x").reason == "unparseable_file"


def test_empty_row_groups_are_passed_over():
    rows, file = pa.table({"x": ["a"]}), pa.BufferOutputStream()
    with pq.ParquetWriter(file, rows.schema) as writer:
        for group in (rows.slice(0, 0), rows, rows.slice(0, 0), rows):
            writer.write_table(group)
    assert verdicts(read_parquet(file.getvalue().to_pybytes(), "x"), "classes") == ["a", "a"]


def test_a_page_that_fails_its_checksum_is_refused():
    data = parquet_bytes({"x": ["alice"]}, compression="none", write_page_checksum=True)
    error = refusal(read_parquet, data.replace(b"alice", b"alicf", 1), "x")
    assert error.reason == "unparseable_file"

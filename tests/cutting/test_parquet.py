import base64
import struct
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tessera_core.tables.cutting.id_columns import IdColumn, distinct_ids
from tessera_core.tables.cutting.parquet_cut import rewrite_parquet
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.reader import DataFile
from tests.cutting.support import ID, cut_parquet, opened, verdict, written_by
from tests.reference_data import reference_file
from tests.tables.support import LIMITS, parquet_bytes

IDS = ["b", ID, "a", ID, "c"]
OTHERS = [0, 2, 4]


def decoded_text(data):
    """All that a reader can get out of the file."""
    metadata = opened(data).metadata
    file = opened(data, read_dictionary=list(range(metadata.num_columns)))
    schema = base64.b64decode((metadata.metadata or {}).get(b"ARROW:schema", b""))
    chunks = [chunk for column in file.read().columns for chunk in column.chunks]
    shown = [chunk.to_string(window=999, container_window=999) for chunk in chunks]
    return repr([data, schema, metadata.to_dict(), shown])


def rewritten(data):
    result = cut_parquet(data, ID)
    assert (*verdict(result), result.rows_removed) == ("rewritten", None, 2)
    assert ID in decoded_text(data)
    assert ID not in decoded_text(result.data)
    assert cut_parquet(data, ID) == result
    return result.data


def layout_of(data):
    metadata = opened(data).metadata
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    return metadata.metadata, [
        (
            chunk.path_in_schema,
            chunk.physical_type,
            chunk.compression.replace("UNKNOWN", "LZ4"),
            chunk.is_stats_set and chunk.physical_type != "INT96",
            chunk.has_offset_index,
            bool(chunk.bloom_filter_offset),
            {name for name in chunk.encodings if name.startswith(("DELTA", "BYTE"))},
        )
        for chunk in chunks
    ]


@pytest.mark.parametrize("row_group_size", [2, 100])
@pytest.mark.parametrize("index", [None, "id", "at"])
def test_pandas(index, row_group_size, tmp_path):
    frame = pd.DataFrame(
        {
            "id": pd.Categorical(IDS, ["c", ID, "unused", "b", "a"], ordered=True),
            "group": pd.Categorical(["x", "y", None, "y", "z"]),
            "at": pd.date_range("2026-01-01", periods=5, tz="Europe/Paris", unit="ns"),
            "month": pd.period_range("2026-01", periods=5, freq="M"),
            "band": pd.interval_range(0, 5),
            "n": pd.array([1, 2, None, 4, 5], "Int64"),
        }
    )
    expected = frame.iloc[OTHERS].reset_index(drop=True)
    for name in ("id", "group"):
        expected[name] = expected[name].cat.remove_unused_categories()
    if index:
        frame, expected = frame.set_index(index), expected.set_index(index)
    frame.attrs = {"team": "growth"}
    data = written_by(frame.to_parquet, row_group_size=row_group_size)
    (tmp_path / "new").write_bytes(rewritten(data))
    found = pd.read_parquet(tmp_path / "new")
    pd.testing.assert_frame_equal(found, expected, check_freq=False)
    assert found.attrs == frame.attrs


@pytest.mark.parametrize("row_group_size", [2, 100])
@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["c", ID, "é", "b", "a"])])
def test_polars(kind, row_group_size):
    frame = pl.DataFrame(
        {
            "id": pl.Series(IDS, dtype=kind),
            "tags": pl.Series([[text] for text in IDS], dtype=pl.List(kind)),
            "n": pl.Series(range(5), dtype=pl.UInt32),
            "price": [Decimal("1.50")] * 5,
            "time": [time(1)] * 5,
            "nothing": [None] * 5,
        }
    )
    data = written_by(frame.write_parquet, row_group_size=row_group_size)
    found = pl.read_parquet(rewritten(data))
    assert found.rows() == frame[OTHERS].rows()
    assert found["id"].dtype == (pl.Enum(["c", "b", "a"]) if isinstance(kind, pl.Enum) else kind)


def test_duckdb(tmp_path):
    old, new = str(tmp_path / "old.parquet"), tmp_path / "new.parquet"
    duckdb.sql(
        f"""select unnest({IDS}) id, 1::int i, 1.5 small, 1.5::decimal(30, 2) large, uuid() u,
        timestamp_ns '2026-01-01' ns, time '01:00' t, [1, 2] l, {{'a': 1}} s, map {{'a': 1}} m"""
    ).write_parquet(old)
    new.write_bytes(rewritten((tmp_path / "old.parquet").read_bytes()))
    expected, found = (
        duckdb.read_parquet(old).filter(f"id != '{ID}'"),
        duckdb.read_parquet(str(new)),
    )
    assert (found.types, found.fetchall()) == (expected.types, expected.fetchall())


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.binary()])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "none", "data_page_version": "1.0", "write_page_index": True},
        {"compression": "zstd", "use_dictionary": False, "write_statistics": False},
        {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True},
    ],
)
def test_pyarrow(kind, options):
    floats = struct.unpack("5d", struct.pack("5Q", 0x7FF8000000000123, 1, 1 << 63, 1, 0))
    columns = {
        "id": pa.array(IDS, kind),
        "x": floats,
        "at": [datetime.fromisoformat("9999-12-31")] * 5,
        "price": [Decimal("1.50")] * 5,
    }
    data = parquet_bytes(columns, **options)
    new = rewritten(data)
    found = opened(new, coerce_int96_timestamp_unit="us").read()
    assert layout_of(new) == layout_of(data)
    assert found["x"].to_numpy().tobytes() == struct.pack("3d", *floats[::2])
    assert found["at"].to_pylist() == columns["at"][:3]


def test_a_file_may_end_with_no_rows():
    frame = pl.DataFrame({"id": pl.Series([ID, ID], dtype=pl.Enum([ID]))})
    assert pl.read_parquet(rewritten(written_by(frame.write_parquet))).shape == (0, 1)


@pytest.mark.parametrize(
    "write",
    [
        pd.DataFrame({"id": pd.Categorical(["a"], ["a", ID])}).to_parquet,
        pl.DataFrame({"id": pl.Series(["a"], dtype=pl.Enum(["a", ID]))}).write_parquet,
    ],
)
def test_an_unused_category_is_removed(write):
    result = cut_parquet(written_by(write), ID)
    assert (*verdict(result), result.rows_removed) == ("rewritten", None, 0)
    assert ID not in decoded_text(result.data)


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("place", ["attrs", "file", "field", "name"])
def test_an_id_in_metadata_keeps_the_file(place, rows):
    entity = "zoë@example.org"
    frame = pd.DataFrame({"id": ["a"] + [entity] * rows})
    frame.attrs = {"top": [entity]} if place == "attrs" else {}
    table = pa.table(frame.assign(**{entity: 1}) if place == "name" else frame)
    if place == "file":
        table = table.replace_schema_metadata({"note": f"made for {entity}"})
    if place == "field":
        table = table.cast(pa.schema([table.field(0).with_metadata({"example": entity})]))
    result = cut_parquet(written_by(lambda file: pq.write_table(table, file)), entity)
    assert (*verdict(result), result.rows_kept) == ("kept", "id_in_metadata", rows)


def test_the_counts_and_versions_in_metadata_are_not_ids():
    data = written_by(pd.DataFrame({"id": range(12345), "feature_1": 0.5}).to_parquet)
    result = cut_parquet(data, "0", "1", "3", "12345")
    assert (*verdict(result), result.rows_removed) == ("rewritten", None, 3)


def test_a_type_that_the_writer_would_change_keeps_the_file(tmp_path):
    duckdb.sql("select 'a' id, interval 1 day span").write_parquet(str(tmp_path / "old"))
    result = cut_parquet((tmp_path / "old").read_bytes(), "a")
    assert (*verdict(result), result.rows_kept) == ("kept", "unfaithful_rewrite", 1)


@pytest.mark.parametrize(("start", "outcome"), [(0, "rewritten"), (100, "kept")])
def test_a_range_index_keeps_the_file_unless_it_only_counts_rows(start, outcome):
    frame = pd.DataFrame({"id": IDS}, pd.RangeIndex(start, start + 5, name="order"))
    assert cut_parquet(written_by(frame.to_parquet), ID).outcome == outcome


def test_expansion_stays_within_the_limits():
    limits = replace(LIMITS, max_decoded_bytes=1 << 20)
    ids = ["a", "b"] * 2000
    wide = cut_parquet(parquet_bytes({"id": ids, "x": ["x" * 20_000] * 4000}), "a", limits=limits)
    assert opened(wide.data).metadata.num_row_groups > 1
    deep = cut_parquet(parquet_bytes({"id": ["a"], "x": [[0] * 10**6]}), "a", limits=limits)
    assert verdict(deep) == ("kept", "unfaithful_rewrite")


def test_distinct_ids_are_those_that_a_mapping_reads():
    data = parquet_bytes({"a": [1.0, 2.5, None, 1.0], "b": ["1", " x", "", "y"]})
    columns = [IdColumn(name, (name, "gone"), None) for name in ("a", "b", "missing")]
    found = [distinct_ids(DataFile(data, "parquet", LIMITS), each).to_list() for each in columns]
    assert found == [["1"], ["1", "x", "y"], []]


REWRITABLE = """alltypes_plain alltypes_dictionary alltypes_tiny_pages int32_decimal int64_decimal
    fixed_length_decimal datapage_v2.snappy delta_encoding_required_column list_columns
    delta_encoding_optional_column delta_length_byte_array byte_stream_split_extended.gzip
    data_index_bloom_encoding_stats data_index_bloom_encoding_with_length binary_truncated_min_max
    lz4_raw_compressed hadoop_lz4_compressed sort_columns"""
UNREWRITABLE = "int96_from_spark byte_array_decimal column_chunk_key_value_metadata nullable.impala"


def without_first_row(name):
    data = reference_file(f"parquet/{name}.parquet").read_bytes()
    source = ParquetSource(data, LIMITS)
    keep = pl.int_range(source.metadata.num_rows, eager=True).to_numpy() > 0
    return data, rewrite_parquet(source, keep)


@pytest.mark.parametrize("name", REWRITABLE.split())
def test_a_reference_file_keeps_its_layout_and_values(name):
    data, written = without_first_row(name)
    assert layout_of(written.data) == layout_of(data)
    for unit in ("ns", "us"):
        old, new = (opened(file, coerce_int96_timestamp_unit=unit) for file in (data, written.data))
        assert new.read().equals(old.read().slice(1))


@pytest.mark.parametrize("name", UNREWRITABLE.split())
def test_a_reference_file_that_would_change_is_not_rewritten(name):
    assert without_first_row(name)[1] is None


@pytest.mark.parametrize(
    ("name", "column", "entity", "rows"),
    [
        ("alltypes_tiny_pages", "id", "122", 1),
        ("int32_decimal", "value", "1", 1),
        ("datapage_v2.snappy", "b", "1", 1),
        ("delta_length_byte_array", "FRUIT", "apple_banana_mango1", 1),
        ("binary_truncated_min_max", "utf8_full_truncation", "Alice Johnson", 1),
        ("hadoop_lz4_compressed", "c0", "1593604800", 2),
    ],
)
def test_an_entity_is_cut_from_a_reference_file(name, column, entity, rows):
    data = reference_file(f"parquet/{name}.parquet").read_bytes()
    result = cut_parquet(data, entity, mapped=(column,))
    assert (result.outcome, result.rows_removed) == ("rewritten", rows)


def test_a_reference_file_whose_avro_schema_quotes_the_id_is_kept():
    data = reference_file("parquet/data_index_bloom_encoding_stats.parquet").read_bytes()
    assert verdict(cut_parquet(data, "Hello", mapped=("String",))) == ("kept", "id_in_metadata")

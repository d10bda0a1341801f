"""The writer options that reproduce a Parquet file's layout, and the check that they did."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.parquet_file import is_dictionary_encoded

_VALUE_ENCODINGS = (
    "DELTA_BINARY_PACKED",
    "DELTA_BYTE_ARRAY",
    "DELTA_LENGTH_BYTE_ARRAY",
    "BYTE_STREAM_SPLIT",
)
# pyarrow has no name for the legacy LZ4 framing, and writes its successor.
_CODEC_NAMES = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4", "LZ4_RAW": "LZ4"}
_V2_PAGE_HEADER = b"\x15\x06"
_INTEGER_BITS = {"INT32": 32, "INT64": 64}


def writer_options(source: ParquetSource, schema: pa.Schema) -> dict[str, Any] | None:
    """None where the writer cannot give every column the type that it has."""
    options = _type_options(source)
    # Polars and DuckDB say 1.0 of files whose types need a later version.
    for version in dict.fromkeys([source.metadata.format_version, "2.6"]):
        empty = pa.BufferOutputStream()
        try:
            pq.ParquetWriter(empty, schema, version=version, **options).close()
        except pa.ArrowException:
            continue
        if has_same_types(source.metadata, pq.read_metadata(pa.BufferReader(empty.getvalue()))):
            return options | _storage_options(source) | {"version": version}
    return None


def has_same_types(first: pq.FileMetaData, second: pq.FileMetaData) -> bool:
    return list(map(_stored_type, first.schema)) == list(map(_stored_type, second.schema))


def _type_options(source: ParquetSource) -> dict[str, Any]:
    typed = [(column.physical_type, _logical_type(column)) for column in source.columns]
    return {
        "store_schema": False,
        "use_deprecated_int96_timestamps": source.has_int96,
        "use_compliant_nested_type": not any("item" in path[2:] for path in source.paths)
        or any("element" in path[2:] for path in source.paths),
        "store_decimal_as_integer": any(
            logical["Type"] == "Decimal" and physical in _INTEGER_BITS
            for physical, logical in typed
        ),
        "write_time_adjusted_to_utc": any(
            logical["Type"] == "Time" and logical["isAdjustedToUTC"] for _, logical in typed
        ),
    }


def _storage_options(source: ParquetSource) -> dict[str, Any]:
    if not source.groups:
        return {}
    chunks = {column.path: source.chunks(leaf)[0] for leaf, column in enumerate(source.columns)}
    # Only a dictionary page records the order of categories.
    with_dictionary = [
        column.path
        for column, field in zip(source.columns, source.leaves, strict=True)
        if is_dictionary_encoded(chunks[column.path]) or pa.types.is_dictionary(field.type)
    ]
    first_group = source.metadata.row_group(0)
    return {
        "compression": {
            path: _CODEC_NAMES.get(chunk.compression, chunk.compression)
            for path, chunk in chunks.items()
        },
        "use_dictionary": with_dictionary,
        "column_encoding": {
            path: encoding
            for path, chunk in chunks.items()
            for encoding in _VALUE_ENCODINGS
            if encoding in chunk.encodings and path not in with_dictionary
        },
        "write_statistics": [path for path, chunk in chunks.items() if chunk.is_stats_set],
        "write_page_index": any(chunk.has_offset_index for chunk in chunks.values()),
        "bloom_filter_options": {
            path: {"ndv": max(1, first_group.num_rows)}
            for path, chunk in chunks.items()
            if chunk.bloom_filter_offset
        },
        "data_page_version": "2.0" if _has_v2_pages(source, chunks) else "1.0",
        "sorting_columns": _common_sorting(source) or None,
    }


def _has_v2_pages(source: ParquetSource, chunks: dict[str, pq.ColumnChunkMetaData]) -> bool:
    starts = (chunk.data_page_offset for chunk in chunks.values())
    return any(source.data.startswith(_V2_PAGE_HEADER, start) for start in starts)


def _common_sorting(source: ParquetSource) -> tuple[pq.SortingColumn, ...]:
    first, *others = (source.metadata.row_group(group).sorting_columns for group in source.groups)
    return tuple(first) if all(other == first for other in others) else ()


def _stored_type(column: pq.ColumnSchema) -> tuple[object, ...]:
    logical = _logical_type(column)
    # The writer picks a decimal's width, which changes neither its type nor its values.
    has_width = column.physical_type == "FIXED_LEN_BYTE_ARRAY" and logical["Type"] != "Decimal"
    levels = column.max_definition_level, column.max_repetition_level
    return column.path, column.physical_type, logical, levels, has_width and column.length


def _logical_type(column: pq.ColumnSchema) -> dict[str, Any]:
    logical: dict[str, Any] = json.loads(column.logical_type.to_json())
    bits = _INTEGER_BITS.get(column.physical_type)
    if logical == {"Type": "Int", "bitWidth": bits, "isSigned": True}:
        return {"Type": "None"}
    return {key: value for key, value in logical.items() if "converted_type" not in key}

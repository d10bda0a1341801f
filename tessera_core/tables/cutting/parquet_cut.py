"""Leaves a Parquet file alone, writes it again in the same layout, or keeps it for review."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tessera_core.tables.cutting import outcome
from tessera_core.tables.cutting.arrow_leaves import are_identical, with_leaves, without_views
from tessera_core.tables.cutting.id_columns import IdColumn
from tessera_core.tables.cutting.mentions import Mask, Mentions
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.cutting.parquet_metadata import (
    enum_values,
    has_labels_by_position,
    metadata_names_id,
    pruned_metadata,
)
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.cutting.parquet_survey import (
    count_naming_rows,
    find_owners,
    has_unused_mention,
)
from tessera_core.tables.layout import Limits
from tessera_core.tables.parquet_file import is_dictionary_encoded

# Nanoseconds wrap around outside 1677 to 2262 and microseconds drop digits, so a faithful copy
# of INT96 times is one that is equal under both.
_INT96_UNITS = ("ns", "us")
_MOST_GROUP_BYTES = 256 << 20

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


def cut_parquet(
    data: bytes, id_columns: Sequence[IdColumn], mentions: Mentions, limits: Limits
) -> outcome.CutResult | None:
    """None when no mapping can read the file."""
    source = ParquetSource(data, limits)
    if (owners := find_owners(source, id_columns, mentions)) is None:
        return None
    rows = int(owners.is_own.sum())
    try:
        other_rows = count_naming_rows(source, owners, mentions)
        if metadata_names_id(source, mentions):
            return outcome.kept(outcome.ID_IN_METADATA, rows, other_rows)
        if not rows and not has_unused_mention(source, mentions):
            return outcome.finished(None, 0, other_rows)
    except FAILURES:
        # Validation reads only the mapped columns, so the others can still be damaged or vast.
        return outcome.kept(outcome.UNFAITHFUL_REWRITE if rows else outcome.UNSEARCHABLE_FILE, rows)
    with suppress(*FAILURES):
        written = rewrite_parquet(source, ~owners.is_own)
        if written and not has_unused_mention(written, mentions):
            return outcome.finished(written.data, rows, other_rows)
    return outcome.kept(outcome.UNFAITHFUL_REWRITE, rows, other_rows)


def rewrite_parquet(source: ParquetSource, keep: Mask) -> ParquetSource | None:
    """The new file, or None where it would differ in more than the rows."""
    leaves = range(len(source.leaves))
    if any(chunk.metadata for leaf in leaves for chunk in source.chunks(leaf)):
        return None  # The writer has no way to put metadata on a column chunk.
    if has_labels_by_position(source) and not keep.all():
        return None
    rewrite = _Rewrite(source, keep)
    for unit in rewrite.units:
        if (data := rewrite.write(unit)) is not None:
            written = ParquetSource(data, source.limits)
            if rewrite.is_faithful(written):
                return written
    return None


class _Rewrite:
    def __init__(self, source: ParquetSource, keep: Mask) -> None:
        self._source = source
        self._keep = keep
        self.units = _INT96_UNITS if source.has_int96 else _INT96_UNITS[:1]
        self._categories = {
            leaf: self._used_categories(leaf)
            for leaf, field in enumerate(source.leaves)
            if pa.types.is_dictionary(field.type)
        }

    def write(self, unit: str) -> bytes | None:
        schema = without_views(self._source.open(unit).schema_arrow)
        if (options := writer_options(self._source, schema)) is None:
            return None
        used_by_enums = {
            leaf: set(self._categories[leaf].to_pylist())
            for leaf, values in enumerate(enum_values(self._source))
            if values
        }
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, schema, **options) as writer:
            for rows in self._remaining(unit):
                writer.write_batch(self._pruned(rows), row_group_size=len(rows))
                self._source.limits.check_decoded_bytes(sink.tell() - 2 * len(self._source.data))
            if metadata := pruned_metadata(self._source, used_by_enums):
                writer.add_key_value_metadata(metadata)
        return bytes(sink.getvalue())

    def is_faithful(self, written: ParquetSource) -> bool:
        return (
            written.metadata.num_rows == self._keep.sum()
            and written.schema.equals(self._source.schema)
            and has_same_types(written.metadata, self._source.metadata)
            and all(self._has_same_values(written, unit) for unit in self.units)
        )

    def _has_same_values(self, written: ParquetSource, unit: str) -> bool:
        for group, expected in enumerate(self._remaining(unit)):
            found = pa.concat_batches(list(written.batches(group, unit)))
            if not all(map(are_identical, expected.columns, found.columns)):
                return False
        return True

    def _remaining(self, unit: str) -> Iterator[pa.RecordBatch]:
        """What is left of each row group, split only where it is too large to hold."""
        most_bytes = min(_MOST_GROUP_BYTES, self._source.limits.max_decoded_bytes)
        start = 0
        for group in self._source.groups:
            waiting: list[pa.RecordBatch] = []
            waiting_bytes = 0
            for batch in self._source.batches(group, unit):
                keep = self._keep[start : start + len(batch)]
                start += len(batch)
                if keep.any():
                    waiting.append(batch if keep.all() else batch.filter(keep))
                    waiting_bytes += waiting[-1].nbytes
                if waiting_bytes > most_bytes:
                    yield pa.concat_batches(waiting)
                    waiting, waiting_bytes = [], 0
            if waiting:
                yield pa.concat_batches(waiting)

    def _used_categories(self, leaf: int) -> pa.Array:
        kind = self._source.leaves[leaf].type.value_type
        used = [pa.array([], kind)]
        for values, rows in self._source.cells(leaf):
            used.append(values.dictionary.take(values.indices.filter(self._keep[rows]).unique()))
            if sum(map(len, used[1:])) > len(used[0]):
                used = [pa.chunked_array(used).unique()]
                self._source.limits.check_decoded_bytes(used[0].nbytes)
        return pa.chunked_array(used).unique().drop_null()

    def _pruned(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Every row group keeps all of the file's used categories, since that fixes their order."""
        if not self._categories:
            return rows
        leaves = count()

        def prune(values: pa.Array) -> pa.Array:
            if (used := self._categories.get(next(leaves))) is None:
                return values
            kept = values.dictionary.filter(pc.is_in(values.dictionary, used))
            indices = pc.index_in(values.dictionary, kept).take(values.indices)
            return pa.DictionaryArray.from_arrays(
                indices.cast(values.type.index_type), kept, ordered=values.type.ordered
            )

        columns = [with_leaves(column, prune) for column in rows.columns]
        return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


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

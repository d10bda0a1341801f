"""Writes a Parquet file again without some rows, and verifies the result against the original."""

from collections.abc import Iterator
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tessera_core.tables.cutting.arrow_leaves import are_identical, with_leaves, without_views
from tessera_core.tables.cutting.mentions import Mask
from tessera_core.tables.cutting.parquet_layout import has_same_types, writer_options
from tessera_core.tables.cutting.parquet_metadata import (
    enum_values,
    has_labels_by_position,
    pruned_metadata,
)
from tessera_core.tables.cutting.parquet_source import ParquetSource

# Nanoseconds wrap around outside 1677 to 2262 and microseconds drop digits, so a faithful copy
# of INT96 times is one that is equal under both.
_INT96_UNITS = ("ns", "us")
_MOST_GROUP_BYTES = 256 << 20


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

"""Reads every column of a Parquet file, mapped or not, within the limits."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tessera_core.tables.cutting.arrow_leaves import leaf_cells, leaf_fields, without_views
from tessera_core.tables.cutting.spans import Offsets
from tessera_core.tables.layout import Limits
from tessera_core.tables.parquet_file import (
    ParquetFile,
    column_chunk,
    damaged,
    is_dictionary_encoded,
    leaf_batches,
    rows_per_batch,
)
from tessera_core.tables.reader import ROWS_PER_PART

_VALUE_BYTES = 8


class ParquetSource:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self.data = data
        self.limits = limits
        self._reader = ParquetFile(data, limits)
        self._file = self._reader.open(coerce_int96_timestamp_unit="us")
        self.metadata: pq.FileMetaData = self._file.metadata
        self.schema: pa.Schema = self._file.schema_arrow
        self.groups = range(self.metadata.num_row_groups)
        self.leaves: list[pa.Field] = []
        self._read_together: list[range] = []
        for field in self.schema:
            self._add_leaves(field)
        self.paths: list[list[str]] = self._file.reader.column_paths
        self.columns = list(map(self.metadata.schema.column, range(len(self.paths))))
        self.has_int96 = any(column.physical_type == "INT96" for column in self.columns)

    def open(self, int96_unit: str) -> pq.ParquetFile:
        return self._reader.open(coerce_int96_timestamp_unit=int96_unit)

    def chunks(self, leaf: int) -> list[pq.ColumnChunkMetaData]:
        return [self._chunk(group, leaf) for group in self.groups]

    def cells(self, leaf: int) -> Iterator[tuple[pa.Array, Offsets]]:
        """A leaf column's values in batches, with the row of the file that each is in."""
        along = self._read_together[leaf]
        start = end = 0
        for group in self.groups:
            end += self.metadata.row_group(group).num_rows
            batch_rows = rows_per_batch(sum(self._row_bytes(group, other) for other in along))
            for batch in leaf_batches(self._file, group, leaf, batch_rows, along):
                batch.validate()
                yield list(leaf_cells(batch, start + np.arange(len(batch))))[along.index(leaf)]
                start += len(batch)
            if start != end:
                raise damaged()

    def dictionaries(self, leaf: int) -> Iterator[pa.Array]:
        """Each row group's dictionary page, with the entries that no row uses."""
        if self.columns[leaf].physical_type != "BYTE_ARRAY":
            return
        file = self._reader.open(read_dictionary=[leaf])
        for group, chunk in enumerate(self.chunks(leaf)):
            if is_dictionary_encoded(chunk) and self.metadata.row_group(group).num_rows:
                self._check_size(chunk, group)
                first_row = next(leaf_batches(file, group, leaf, 1))
                values, _ = next(leaf_cells(first_row, np.arange(1)))
                if isinstance(values, pa.DictionaryArray):
                    yield values.dictionary

    def batches(self, group: int, int96_unit: str) -> Iterator[pa.RecordBatch]:
        row_bytes = sum(self._row_bytes(group, leaf) for leaf in range(len(self.leaves)))
        file = self.open(int96_unit)
        schema = without_views(file.schema_arrow)
        for batch in file.iter_batches(rows_per_batch(row_bytes), [group], use_threads=False):
            yield batch if batch.schema.equals(schema) else batch.cast(schema)

    def _add_leaves(self, field: pa.Field) -> None:
        first = len(self.leaves)
        self.leaves += leaf_fields(field)
        leaves = range(first, len(self.leaves))
        # Arrow reads no single leaf of an extension type, such as a pandas interval.
        is_extension = isinstance(field.type, pa.BaseExtensionType)
        self._read_together += [leaves if is_extension else range(n, n + 1) for n in leaves]

    def _chunk(self, group: int, leaf: int) -> pq.ColumnChunkMetaData:
        return column_chunk(self._file, group, leaf, self._read_together[leaf])

    def _row_bytes(self, group: int, leaf: int) -> int:
        chunk = self._chunk(group, leaf)
        self._check_size(chunk, group)
        value_bytes = _VALUE_BYTES + self._reader.longest_repeatable_value(chunk, group, leaf)
        rows = max(1, self.metadata.row_group(group).num_rows)
        if self.columns[leaf].max_repetition_level:
            # Nothing says how the values are spread, so one batch could hold them all.
            self.limits.check_decoded_bytes(chunk.num_values * value_bytes)
        return int(value_bytes + chunk.total_uncompressed_size // rows)

    def _check_size(self, chunk: pq.ColumnChunkMetaData, group: int) -> None:
        parts = max(1, self.metadata.row_group(group).num_rows // ROWS_PER_PART)
        self.limits.check_decoded_bytes(chunk.total_uncompressed_size // parts)

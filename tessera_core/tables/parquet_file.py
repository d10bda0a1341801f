"""Reads the mapped columns of a Parquet file, in batches too small to expand far."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tessera_core.tables.cells import RawRows, regroup
from tessera_core.tables.columns import locate_columns
from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.violations import UnusableFile, unsupported_type

_BATCH_BYTES = 16 << 20
_BUFFER_BYTES = 1 << 16
_BATCH_ROWS = 1 << 16
_FEWEST_DELTA_ROWS = 256
_MAX_DECIMAL_DIGITS = 38


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        if error.__cause__:  # An open file's own, such as an outage of the bucket.
            raise
        # The library's text can quote cells.
        raise damaged() from None


def damaged() -> UnusableFile:
    return UnusableFile(
        "unparseable_file",
        "The Parquet file is cut short, damaged or encrypted. Export it again and upload that.",
    )


class ParquetFile:
    def __init__(self, data: bytes | IO[bytes], limits: Limits) -> None:
        """An open file is read only as far as rows are asked for."""
        self._data = data
        self._limits = limits
        with refusing_damage():
            self._metadata = pq.read_metadata(self._source())
            fields = list(self.open(coerce_int96_timestamp_unit="us").schema_arrow)
            limits.check_rows(self._metadata.num_rows)
            limits.check_columns(len(fields))
            groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
            self._group_rows = [group.num_rows for group in groups]
            self.names = [field.name for field in fields]
        self.schema = fields
        if sum(self._group_rows) != self._metadata.num_rows or min(self._group_rows, default=0) < 0:
            raise damaged()
        self.layout = Layout()
        self.plain_names = [field.name for field in fields if _is_plain(field)]

    def parts(self, columns: Sequence[str], rows_per_part: int) -> Iterator[RawRows]:
        positions = locate_columns(self.names, columns)
        streams = [self._pieces(key, place, rows_per_part) for key, place in positions.items()]
        rows_alone = (pl.DataFrame({"": pl.repeat(None, n, eager=True)}) for n in self._group_rows)
        with refusing_damage():
            for rows in regroup(streams or [rows_alone], rows_per_part, self._limits):
                yield RawRows(rows.height, {key: rows[key] for key in positions})

    def open(self, **options: object) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._source(),
            metadata=self._metadata,
            page_checksum_verification=True,
            pre_buffer=False,
            buffer_size=0 if isinstance(self._data, bytes) else _BUFFER_BYTES,
            **options,
        )

    def _source(self) -> pa.BufferReader | IO[bytes]:
        return pa.BufferReader(self._data) if isinstance(self._data, bytes) else self._data

    def _pieces(self, key: str, position: int, rows_per_part: int) -> Iterator[pl.DataFrame]:
        field = self.schema[position]
        plain_type = _plain_type(field)
        # INT96 times outside 1677 to 2262 wrap around when read as nanoseconds.
        file = self.open(coerce_int96_timestamp_unit="us")
        leaf = int(file.reader.column_paths.index([field.name]))
        pieces = self._read_leaf(file, leaf, plain_type, rows_per_part)
        if self._metadata.schema.column(leaf).physical_type == "INT96":
            file = self.open(coerce_int96_timestamp_unit="ns")
            nanoseconds = self._read_leaf(file, leaf, pa.timestamp("ns"), rows_per_part)
            pieces = map(_int96_instants, pieces, nanoseconds)
        elif isinstance(field.type, pa.UuidType):
            pieces = map(uuid_text, pieces)
        return (cells.to_frame(key) for cells in pieces)

    def _read_leaf(
        self, file: pq.ParquetFile, leaf: int, plain_type: pa.DataType, rows_per_part: int
    ) -> Iterator[pl.Series]:
        for group, rows_left in enumerate(self._group_rows):
            for batch in self._batches(file, group, leaf, rows_per_part):
                rows_left -= len(batch)
                if rows_left < 0:
                    break
                plain = batch.cast(plain_type)
                plain.validate(full=True)
                yield pl.Series(plain)
            # A column that is short or long would pair its cells with those of other rows.
            if rows_left:
                raise damaged()

    def _batches(
        self, file: pq.ParquetFile, group: int, leaf: int, rows_per_part: int
    ) -> Iterator[pa.Array]:
        chunk = column_chunk(file, group, leaf)
        parts_in_group = max(1, self._group_rows[group] / rows_per_part)
        self._limits.check_decoded_bytes(int(chunk.total_uncompressed_size / parts_in_group))
        longest = self.longest_repeatable_value(chunk, group, leaf)
        return leaf_batches(file, group, leaf, min(rows_per_batch(longest), rows_per_part))

    def longest_repeatable_value(self, chunk: pq.ColumnChunkMetaData, group: int, leaf: int) -> int:
        """A bound on the bytes that one row can expand to, beyond what the footer declares."""
        if chunk.physical_type != "BYTE_ARRAY":
            return int(self._metadata.schema.column(leaf).length)
        stored_bytes = int(chunk.total_uncompressed_size)
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            # Nothing records the longest value here, and tiny batches would slow honest files.
            return min(stored_bytes, _BATCH_BYTES // _FEWEST_DELTA_ROWS)
        if not is_dictionary_encoded(chunk):
            return 0
        first_row = next(leaf_batches(self.open(read_dictionary=[leaf]), group, leaf, 1), None)
        if not isinstance(first_row, pa.DictionaryArray):
            return stored_bytes
        return int(pc.max(pc.binary_length(first_row.dictionary)).as_py() or 0)


def column_chunk(
    file: pq.ParquetFile, group: int, leaf: int, along: Sequence[int] = ()
) -> pq.ColumnChunkMetaData:
    # On damaged chunk metadata a read raises, whereas `column` aborts the process.
    next(leaf_batches(file, group, leaf, rows=0, along=along), None)
    return file.metadata.row_group(group).column(leaf)


def is_dictionary_encoded(chunk: pq.ColumnChunkMetaData) -> bool:
    return any("DICTIONARY" in encoding for encoding in chunk.encodings)


def is_number_type(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def rows_per_batch(row_bytes: int) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES // max(1, row_bytes)))


def leaf_batches(
    file: pq.ParquetFile, group: int, leaf: int, rows: int, along: Sequence[int] = ()
) -> Iterator[pa.Array]:
    """`along` are the leaves, this one among them, of a column that can only be read whole."""
    # By index, since the name "a.b" would also select field b of a struct a.
    for batch in file.reader.iter_batches(rows, [group], list(along or [leaf]), use_threads=False):
        yield batch.column(0)


def _is_plain(field: pa.Field) -> bool:
    try:
        _plain_type(field)
    except UnusableFile:
        return False
    return True


def _plain_type(field: pa.Field) -> pa.DataType:
    """The type that the cell rules take a column in."""
    kind, types = field.type, pa.types
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.UuidType):
        raise unsupported_type(field.name)
    if types.is_dictionary(kind):
        kind = kind.value_type
    if types.is_timestamp(kind):
        return pa.timestamp(kind.unit, "UTC" if kind.tz else None)
    if types.is_date(kind):
        return pa.date32()
    if types.is_decimal(kind) and kind.precision <= _MAX_DECIMAL_DIGITS:
        return pa.decimal128(_MAX_DECIMAL_DIGITS, kind.scale)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return kind
    if types.is_decimal(kind) or types.is_null(kind):
        return pa.large_string()
    if kind.num_fields or types.is_temporal(kind):
        raise unsupported_type(field.name)
    # Text and bytes alike, since many writers store text without saying so.
    return pa.large_binary()


def uuid_text(cells: pl.Series) -> pl.Series:
    return cells.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})(.{12})", "$1-$2-$3-$4-$5")


def _int96_instants(microseconds: pl.Series, nanoseconds: pl.Series) -> pl.Series:
    """Rounds up to the microsecond. Both sides of the comparison wrap around alike."""
    whole = microseconds.to_physical()
    has_remainder = nanoseconds.to_physical() != whole * 1000
    return (whole + has_remainder.cast(pl.Int64)).cast(pl.Datetime("us", "UTC"))

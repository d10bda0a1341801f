"""Reads the mapped columns of a Parquet file, once sure that they expand within the limit."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from foundation.tables.cells import RawTable
from foundation.tables.columns import locate_columns
from foundation.tables.layout import Layout, Limits
from foundation.tables.violations import UnusableFile, column_fault

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 16
_FEWEST_DELTA_ROWS = 256
_MAX_DECIMAL_DIGITS = 38


def read_parquet(data: bytes, columns: Sequence[str], limits: Limits) -> RawTable:
    try:
        return _ParquetReader(data, limits).read(columns)
    except (pa.ArrowException, OSError, ValueError):
        # The library's text can quote cells.
        raise _damaged() from None


def _damaged() -> UnusableFile:
    return UnusableFile(
        "unparseable_file",
        "The Parquet file is cut short, damaged or encrypted. Export it again and upload that.",
    )


class _ParquetReader:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self._data = data
        self._limits = limits
        self._metadata = pq.read_metadata(pa.BufferReader(data))
        # INT96 times outside 1677 to 2262 wrap around when read as nanoseconds.
        self._file = self._open(coerce_int96_timestamp_unit="us")

    def read(self, columns: Sequence[str]) -> RawTable:
        fields = list(self._file.schema_arrow)
        self._limits.check_rows(self._metadata.num_rows)
        self._limits.check_columns(len(fields))
        positions = locate_columns([field.name for field in fields], columns)
        mapped = {key: fields[position] for key, position in positions.items()}
        self._check_decoded_size(mapped.values())
        return RawTable(
            layout=Layout(),
            column_names=[field.name.strip() for field in fields],
            row_count=self._metadata.num_rows,
            cells={key: self._read_column(field) for key, field in mapped.items()},
        )

    def _open(self, **options: object) -> pq.ParquetFile:
        return pq.ParquetFile(
            pa.BufferReader(self._data),
            metadata=self._metadata,
            page_checksum_verification=True,
            pre_buffer=False,
            **options,
        )

    def _check_decoded_size(self, fields: Iterable[pa.Field]) -> None:
        """Decodes without keeping anything, as the footer does not tell how far values expand."""
        decoded_bytes = 0
        for field in fields:
            plain_type = _plain_type(field)
            for batch in self._batches(self._file, self._leaf(field)):
                decoded_bytes += batch.cast(plain_type).nbytes
                self._limits.check_decoded_bytes(decoded_bytes)

    def _leaf(self, field: pa.Field) -> int:
        return int(self._file.reader.column_paths.index([field.name]))

    def _read_column(self, field: pa.Field) -> pl.Series:
        plain_type, leaf = _plain_type(field), self._leaf(field)
        cells = self._read_leaf(self._file, leaf, plain_type)
        if self._metadata.schema.column(leaf).physical_type == "INT96":
            in_nanoseconds = self._open(coerce_int96_timestamp_unit="ns")
            return _int96_instants(cells, self._read_leaf(in_nanoseconds, leaf, pa.timestamp("ns")))
        if isinstance(field.type, pa.UuidType):
            groups = "(.{8})(.{4})(.{4})(.{4})(.{12})"
            return cells.bin.encode("hex").str.replace(groups, "$1-$2-$3-$4-$5")
        return _decoded(cells, field.name) if cells.dtype == pl.Binary else cells

    def _read_leaf(self, file: pq.ParquetFile, leaf: int, plain_type: pa.DataType) -> pl.Series:
        pieces = [pl.Series(pa.nulls(0, plain_type))]
        for batch in self._batches(file, leaf):
            plain = batch.cast(plain_type)
            plain.validate(full=True)
            pieces.append(pl.Series(plain))
        if sum(map(len, pieces)) != self._metadata.num_rows:
            raise _damaged()
        return pl.concat(pieces, rechunk=True)

    def _batches(self, file: pq.ParquetFile, leaf: int) -> Iterator[pa.Array]:
        for group in range(self._metadata.num_row_groups):
            # On damaged chunk metadata a read raises, whereas `column` aborts the process.
            next(_leaf_batches(file, group, leaf, rows=0), None)
            chunk = self._metadata.row_group(group).column(leaf)
            self._limits.check_decoded_bytes(chunk.total_uncompressed_size)
            longest = self._longest_repeatable_value(chunk, group, leaf)
            batch_rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // max(1, longest)))
            yield from _leaf_batches(file, group, leaf, batch_rows)

    def _longest_repeatable_value(
        self, chunk: pq.ColumnChunkMetaData, group: int, leaf: int
    ) -> int:
        """A bound on the bytes that one row can expand to, beyond what the footer declares."""
        if chunk.physical_type != "BYTE_ARRAY":
            return int(self._metadata.schema.column(leaf).length)
        stored_bytes = int(chunk.total_uncompressed_size)
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            # Nothing records the longest value here, and tiny batches would slow honest files.
            return min(stored_bytes, _BATCH_BYTES // _FEWEST_DELTA_ROWS)
        if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
            return 0
        first_row = next(_leaf_batches(self._open(read_dictionary=[leaf]), group, leaf, 1), None)
        if not isinstance(first_row, pa.DictionaryArray):
            return stored_bytes
        return int(pc.max(pc.binary_length(first_row.dictionary)).as_py() or 0)


def _leaf_batches(file: pq.ParquetFile, group: int, leaf: int, rows: int) -> Iterator[pa.Array]:
    # By index, since the name "a.b" would also select field b of a struct a.
    for batch in file.reader.iter_batches(rows, [group], [leaf], use_threads=False):
        yield batch.column(0)


def _plain_type(field: pa.Field) -> pa.DataType:
    """The type that the cell rules take a column in."""
    kind, types = field.type, pa.types
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.UuidType):
        raise _unsupported_type(field.name)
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
        raise _unsupported_type(field.name)
    # Text and bytes alike, since many writers store text without saying so.
    return pa.large_binary()


def _decoded(cells: pl.Series, name: str) -> pl.Series:
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise _unsupported_type(name) from None


def _int96_instants(microseconds: pl.Series, nanoseconds: pl.Series) -> pl.Series:
    """Rounds up to the microsecond. Both sides of the comparison wrap around alike."""
    whole = microseconds.to_physical()
    has_remainder = nanoseconds.to_physical() != whole * 1000
    return (whole + has_remainder.cast(pl.Int64)).cast(pl.Datetime("us", "UTC"))


def _unsupported_type(name: str) -> UnusableFile:
    return column_fault(
        name,
        "unsupported_column_type",
        "does not hold plain text, numbers, booleans, dates or timestamps. "
        "Flatten it or convert it to one of those before exporting.",
    )

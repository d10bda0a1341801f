"""Tables in memory, written as Parquet. No library is loaded that the frame has not loaded."""

import sys
from datetime import datetime
from io import BytesIO
from typing import IO, Any, Protocol


class ArrowStream(Protocol):
    """Such as a polars frame, a pyarrow table or reader, or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class LazyFrame(Protocol):
    def sink_parquet(self, path: Any, /) -> Any: ...


class PandasFrame(Protocol):
    def to_parquet(self, path: Any, /) -> Any: ...


Frame = ArrowStream | LazyFrame | PandasFrame


def is_frame(table: object) -> bool:
    has_stream = hasattr(type(table), "__arrow_c_stream__")
    return has_stream or _is(table, "polars", "LazyFrame") or _is(table, "pandas", "DataFrame")


def as_parquet(frame: Any) -> IO[bytes]:
    if not is_frame(frame):
        raise _not_a_table(frame)
    parquet = BytesIO()
    if _is(frame, "polars", "LazyFrame"):
        frame.collect().write_parquet(parquet)
    elif _is(frame, "polars", "DataFrame"):
        frame.write_parquet(parquet)
    else:
        import pyarrow as pa
        import pyarrow.parquet as pq

        # Before its own Arrow stream, which fails on a column of mixed types.
        source = _from_pandas(frame) if _is(frame, "pandas", "DataFrame") else frame
        try:
            batches = pa.RecordBatchReader.from_stream(source)
        except pa.ArrowInvalid:  # A single column has a stream too.
            raise _not_a_table(frame) from None
        with pq.ParquetWriter(parquet, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    parquet.seek(0)
    return parquet


def _is(table: object, library: str, kind: str) -> bool:
    return isinstance(table, getattr(sys.modules.get(library), kind, ()))


def _not_a_table(given: object) -> TypeError:
    return TypeError(
        "Give a path, a pandas or polars frame, or a table with an Arrow stream, "
        f"not {type(given).__name__}."
    )


def _from_pandas(frame: Any) -> Any:
    import pyarrow as pa

    # An index with a name is a column, most often the ids. One without is only row numbers.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names, columns = [], []
    for name, column in (frame.reset_index(levels) if levels else frame).items():
        names.append("_".join(filter(None, map(str, name if isinstance(name, tuple) else [name]))))
        columns.append(_pandas_column(column))
    return pa.table(columns, names=names)


def _pandas_column(column: Any) -> Any:
    """What has no one plain type in Arrow becomes the text that `to_csv` would write."""
    import pyarrow as pa

    kinds = set(map(type, column.dropna())) if column.dtype == object else set()
    # Arrow would give every time the zone of the first, and cut times to dates after a date.
    if not any(issubclass(each, datetime) for each in kinds):
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            pass
        else:
            values = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
            if not isinstance(values, pa.BaseExtensionType):  # As for periods and intervals.
                return array
    cells = zip(column, column.isna(), strict=True)
    return pa.array([None if is_empty else str(cell) for cell, is_empty in cells], pa.string())

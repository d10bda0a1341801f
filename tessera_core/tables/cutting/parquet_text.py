"""Spells the values of a Parquet leaf column as text that can be searched for an id."""

import numpy as np
import polars as pl
import pyarrow as pa

from tessera_core.tables.cells import decoded
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.spans import joined, pieces
from tessera_core.tables.parquet_file import is_number_type, uuid_text


def could_name(kind: pa.DataType, mentions: Mentions) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if is_number_type(kind):
        return bool(mentions.numbers.ids)
    return not (pa.types.is_temporal(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind))


def searchable_text(values: pa.Array, mentions: Mentions) -> pl.Series | None:
    """None where the values are numbers, and none of them is an id."""
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.UuidType):
        return uuid_text(pl.Series(values.storage.cast(pa.large_binary())))
    if isinstance(values, pa.ExtensionArray):
        return searchable_text(values.storage, mentions)
    if pa.types.is_decimal(values.type):
        return pl.Series(values.cast(pa.large_string()))
    if is_number_type(values.type):
        numbers = pl.Series(values)
        return numbers.cast(pl.String) if mentions.could_be_among(numbers) else None
    stored = values.cast(pa.large_binary())
    text = decoded(pl.Series(stored))
    return text if text.null_count() == stored.null_count else text.fill_null(_as_latin1(stored))


def _as_latin1(stored: pa.Array) -> pl.Series:
    """Any bytes are Latin-1, in which each byte from 0x80 up takes two of UTF-8."""
    stored = stored.fill_null(b"")
    raw = joined(stored)
    bounds = np.append(0, pl.Series(stored).bin.size().cast(pl.Int64).cum_sum().to_numpy())
    bounds += np.searchsorted(np.flatnonzero(np.frombuffer(raw, np.uint8) >= 0x80), bounds)
    return pl.Series(pieces(raw.decode("latin_1").encode(), bounds)).cast(pl.String)

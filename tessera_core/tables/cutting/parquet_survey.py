"""Finds the entities' rows in a Parquet file, and the other places where their ids are."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from tessera_core.tables.cells import decoded
from tessera_core.tables.columns import column_key
from tessera_core.tables.cutting.id_columns import IdColumn, read_ids
from tessera_core.tables.cutting.mentions import Mask, Mentions
from tessera_core.tables.cutting.parquet_metadata import enum_values, metadata_names_id
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.cutting.spans import Offsets, joined, pieces
from tessera_core.tables.parquet_file import is_number_type, uuid_text
from tessera_core.tables.reader import DataFile
from tessera_core.tables.violations import UnusableFile


@dataclass(frozen=True)
class Owners:
    """The entities' rows, and by the key of each id column the rows in which it has an id."""

    is_own: Mask
    has_id: dict[str, Mask]
    mapped_keys: set[str]


def find_owners(
    source: ParquetSource, id_columns: Sequence[IdColumn], mentions: Mentions
) -> Owners | None:
    """None when no mapping can read the file."""
    is_own = np.zeros(source.metadata.num_rows, bool)
    has_id: dict[str, Mask] = {}
    for key, column in {column_key(column.name): column for column in id_columns}.items():
        with suppress(UnusableFile):
            own_rows, has_id[key] = _read_column(source, column, mentions)
            is_own |= own_rows
    mapped_keys = {key for column in id_columns for key in column.keys}
    return Owners(is_own, has_id, mapped_keys) if has_id else None


def count_naming_rows(source: ParquetSource, owners: Owners, mentions: Mentions) -> int:
    names = np.zeros_like(owners.is_own)
    for leaf in _searched_leaves(source, mentions):
        key = column_key(source.paths[leaf][0])
        has_id = owners.has_id.get(key)
        if has_id is not None and has_id.all():
            continue
        for text, rows in _texts(source, leaf, mentions):
            found = mentions.in_other_rows(
                text,
                owners.is_own[rows],
                None if has_id is None else has_id[rows],
                is_mapped=key in owners.mapped_keys,
            )
            names[rows[found]] = True
    return int(names.sum())


def has_unused_mention(source: ParquetSource, mentions: Mentions) -> bool:
    """Whether an id is in a dictionary entry or a category that no row uses."""
    listed = dict(enumerate(enum_values(source)))
    for leaf in _searched_leaves(source, mentions):
        stored = (searchable_text(entries, mentions) for entries in source.dictionaries(leaf))
        unused = _mentioning(pl.Series(listed.get(leaf), dtype=pl.String), mentions)
        for entries in stored:
            if entries is not None:
                unused = pl.concat([unused, _mentioning(entries, mentions)]).unique()
        texts = _texts(source, leaf, mentions)
        while len(unused) and (batch := next(texts, None)):
            unused = unused.filter(~unused.is_in(batch[0].implode()))
        if len(unused):
            return True
    return False


def holds_id(source: ParquetSource, mentions: Mentions) -> bool:
    """For a file that no mapping can read, in which any column could be the one with the ids."""
    leaves = _searched_leaves(source, mentions)
    texts = (text for leaf in leaves for text, _ in _texts(source, leaf, mentions))
    return (
        any(mentions.in_text(text).any() for text in texts)
        or has_unused_mention(source, mentions)
        or metadata_names_id(source, mentions)
    )


def _read_column(source: ParquetSource, column: IdColumn, mentions: Mentions) -> tuple[Mask, Mask]:
    is_own, has_id = [np.zeros(0, bool)], [np.zeros(0, bool)]

    def note(ids: pl.Series) -> None:
        is_own.append(mentions.among(ids).to_numpy())
        has_id.append(ids.is_not_null().to_numpy())

    read_ids(DataFile(source.data, "parquet", source.limits), column, note)
    return np.concatenate(is_own), np.concatenate(has_id)


def _searched_leaves(source: ParquetSource, mentions: Mentions) -> list[int]:
    return [leaf for leaf, field in enumerate(source.leaves) if could_name(field.type, mentions)]


def _texts(
    source: ParquetSource, leaf: int, mentions: Mentions
) -> Iterator[tuple[pl.Series, Offsets]]:
    for values, rows in source.cells(leaf):
        if (text := searchable_text(values, mentions)) is not None:
            yield text, rows


def _mentioning(entries: pl.Series, mentions: Mentions) -> pl.Series:
    return entries.filter(mentions.in_text(entries))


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

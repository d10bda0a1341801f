"""A Parquet file's names and metadata: whether they hold an id, and what a rewrite keeps."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import pyarrow as pa

from tessera_core.tables.cutting.arrow_leaves import leaf_fields, with_leaf_fields
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.violations import storable

_ARROW_SCHEMA = b"ARROW:schema"
_ENUM_VALUES = b"_PL_ENUM_VALUES2"
_SEARCHED_ELSEWHERE = (_ARROW_SCHEMA, _ENUM_VALUES)
# These describe types, in which a short number or word is a precision, a position or a name.
_DESCRIPTIVE_KEYS = (b"schema", b"version", b"spark.", b"_PL_", b"ARROW:", b"PARQUET:", b"writer.")
_PANDAS_BOOKKEEPING = ("index_columns", "column_indexes", "columns", "creator", "pandas_version")


def metadata_names_id(source: ParquetSource, mentions: Mentions) -> bool:
    """Covers all that a rewrite would copy."""
    stored = _stored_schema(source)
    fields = [nested for field in stored for nested in _with_nested(field)]
    chunks = (chunk for leaf in range(len(source.leaves)) for chunk in source.chunks(leaf))
    holders = [source.metadata, stored, *fields, *chunks]
    entries = {entry for holder in holders for entry in (holder.metadata or {}).items()}
    names = [field.name for field in fields] + [name for path in source.paths for name in path]
    descriptive: list[str] = []
    free: list[str] = []
    for key, value in entries:
        if key in _SEARCHED_ELSEWHERE:
            continue
        names.append(key.decode(errors="replace"))
        is_descriptive = any(part in key for part in _DESCRIPTIVE_KEYS)
        (descriptive if is_descriptive else free).extend(_texts(key, value, names))
    return (
        mentions.in_names(names)
        or mentions.distinctive.in_any(descriptive)
        or mentions.in_any(free)
    )


def has_labels_by_position(source: ParquetSource) -> bool:
    """pandas stores an evenly spaced index as a range, which fits no other number of rows."""
    with suppress(ValueError, LookupError, TypeError):
        (index,) = json.loads(source.metadata.metadata[b"pandas"])["index_columns"]
        return index["name"] is not None and (index["start"], index["step"]) != (0, 1)
    return False


def enum_values(source: ParquetSource) -> list[list[str]]:
    """For each leaf, the categories that polars lists for an Enum."""
    leaves = (leaf for field in _stored_schema(source) for leaf in leaf_fields(field))
    return list(map(_listed_values, leaves))


def pruned_metadata(
    source: ParquetSource, used: Mapping[int, Collection[str]]
) -> dict[bytes, bytes]:
    """The file's own metadata, in which each Enum keeps only the `used` values of its leaf."""
    metadata = dict(source.metadata.metadata or {})
    if not used:
        return metadata
    leaves = iter(range(len(source.leaves)))

    def prune(field: pa.Field) -> pa.Field:
        if (values := used.get(next(leaves))) is None:
            return field
        kept = (value.encode() for value in _listed_values(field) if value in values)
        listing = b"".join(b"%d;%b" % (len(value), value) for value in kept)
        return field.with_metadata(field.metadata | {_ENUM_VALUES: listing})

    schema = with_leaf_fields(_stored_schema(source), prune)
    return metadata | {_ARROW_SCHEMA: base64.b64encode(schema.serialize())}


def _stored_schema(source: ParquetSource) -> pa.Schema:
    encoded = (source.metadata.metadata or {}).get(_ARROW_SCHEMA)
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded))) if encoded else source.schema


def _with_nested(field: pa.Field) -> Iterator[pa.Field]:
    yield field
    for index in range(field.type.num_fields):
        yield from _with_nested(field.type.field(index))


def _listed_values(field: pa.Field) -> list[str]:
    """Each is written as its length in bytes, a semicolon and itself."""
    listing = (field.metadata or {}).get(_ENUM_VALUES, b"")
    values, end = [], 0
    while end < len(listing):
        start = listing.index(b";", end) + 1
        end = start + abs(int(listing[end : start - 1]))
        values.append(listing[start:end].decode())
    return values


def _texts(key: bytes, value: bytes, names: list[str]) -> list[str]:
    """A value as it stands and, since JSON escapes some characters, as JSON would read it."""
    text = value.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        if key == b"pandas" and isinstance(parsed, dict):
            books = [parsed.pop(entry, None) for entry in _PANDAS_BOOKKEEPING]
            names += _names_in(books[:3])
            return list(_scalars(parsed))
        return [text, *_scalars(parsed)]
    return [text]


def _names_in(listings: list[object]) -> Iterator[str]:
    for listing in listings:
        for entry in listing if isinstance(listing, list) else ():
            yield from _scalars(entry.get("name") if isinstance(entry, dict) else entry)


def _scalars(parsed: object) -> Iterator[str]:
    if isinstance(parsed, dict):
        parsed = [*parsed, *parsed.values()]
    if isinstance(parsed, list):
        for item in parsed:
            yield from _scalars(item)
    elif parsed is not None:
        yield storable(str(parsed))

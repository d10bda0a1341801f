"""Walks nested Arrow arrays down to their leaves, in the order of Parquet's leaf columns."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tessera_core.tables.cutting.spans import Offsets


def leaf_fields(field: pa.Field) -> Iterator[pa.Field]:
    kind = field.type.storage_type if isinstance(field.type, pa.BaseExtensionType) else field.type
    if not kind.num_fields:
        yield field
    for index in range(kind.num_fields):
        yield from leaf_fields(kind.field(index))


def with_leaf_fields(schema: pa.Schema, change: Callable[[pa.Field], pa.Field]) -> pa.Schema:
    """Calls `change` on each leaf in order. Changes inside an extension type are dropped."""

    def changed(field: pa.Field) -> pa.Field:
        kind = field.type
        if isinstance(kind, pa.BaseExtensionType):
            changed(field.with_type(kind.storage_type))
            return field
        children = [changed(kind.field(index)) for index in range(kind.num_fields)]
        return field.with_type(_with_children(kind, children)) if children else change(field)

    return pa.schema(list(map(changed, schema)), schema.metadata)


def _with_children(kind: pa.DataType, children: list[pa.Field]) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(children)
    if pa.types.is_map(kind):
        return pa.map_(*children[0].type, keys_sorted=kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(children[0])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(children[0], kind.list_size)
    return pa.list_(children[0]) if pa.types.is_list(kind) else kind


def without_views(schema: pa.Schema) -> pa.Schema:
    """Arrow cannot filter string views, which Parquet stores like any other strings."""

    def plain(field: pa.Field) -> pa.Field:
        if pa.types.is_string_view(field.type):
            return field.with_type(pa.large_string())
        return field.with_type(pa.large_binary()) if pa.types.is_binary_view(field.type) else field

    return with_leaf_fields(schema, plain)


def leaf_cells(array: pa.Array, rows: Offsets) -> Iterator[tuple[pa.Array, Offsets]]:
    """The values of each leaf, and which of the array's `rows` each value is in."""
    nested = _unwrapped(array)
    if pa.types.is_struct(nested.type):
        for child in nested.flatten():
            yield from leaf_cells(child, rows)
    elif nested.type.num_fields:
        lengths = pc.list_value_length(nested).fill_null(0).to_numpy()
        yield from leaf_cells(nested.flatten(), np.repeat(rows, lengths))
    else:
        yield array, rows


def with_leaves(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Calls `change` on each leaf in order. It must keep the leaf's type and length."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(with_leaves(array.storage, change))
    if not kind.num_fields:
        return change(array)
    if pa.types.is_struct(kind):
        children = [with_leaves(array.field(index), change) for index in range(kind.num_fields)]
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    buffers, values = array.buffers()[: kind.num_buffers], with_leaves(array.values, change)
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=[values])


def are_identical(first: pa.Array, second: pa.Array) -> bool:
    """Unlike `equals`, floats go by their bits, and only ordered categories by their order."""
    pairs = zip(_flat_parts(first), _flat_parts(second), strict=True)
    return first.type == second.type and all(one.equals(other) for one, other in pairs)


def _flat_parts(array: pa.Array) -> Iterator[pa.Array]:
    array = _unwrapped(array)
    kind = array.type
    if pa.types.is_struct(kind):
        yield array.is_null()
        for child in array.flatten():
            yield from _flat_parts(child)
    elif kind.num_fields:
        yield pc.list_value_length(array)
        yield from _flat_parts(array.flatten())
    elif pa.types.is_dictionary(kind):
        yield array.dictionary_decode()
        if kind.ordered:
            yield array.dictionary.take(np.sort(array.indices.unique().drop_null().to_numpy()))
    elif pa.types.is_floating(kind):
        yield array.view(pa.binary(kind.byte_width))
    else:
        yield array


def _unwrapped(array: pa.Array) -> pa.Array:
    """An extension as its storage, and a map as a list of pairs."""
    if isinstance(array, pa.ExtensionArray):
        return _unwrapped(array.storage)
    if pa.types.is_map(array.type):
        return array.view(pa.list_(array.type.field(0)))
    return array

"""Walks nested Arrow arrays down to their leaves, in the order of Parquet's leaf columns."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foundation.tables.cutting.spans import Offsets


def leaf_fields(field: pa.Field) -> Iterator[pa.Field]:
    kind = field.type.storage_type if isinstance(field.type, pa.BaseExtensionType) else field.type
    if not kind.num_fields:
        yield field
    for index in range(kind.num_fields):
        yield from leaf_fields(kind.field(index))


def leaf_cells(array: pa.Array) -> tuple[pa.Array, Offsets]:
    """The values of an array that has one leaf, and the row that each is in."""
    rows = np.arange(len(array))
    while (nested := _unwrapped(array)).type.num_fields:
        if pa.types.is_struct(nested.type):
            (array,) = nested.flatten()
        else:
            rows = np.repeat(rows, pc.list_value_length(nested).fill_null(0).to_numpy())
            array = nested.flatten()
    return array, rows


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

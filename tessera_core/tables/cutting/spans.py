"""Picks runs of bytes out of a buffer, or drops them from it."""

import io

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Offsets = NDArray[np.int64]


def pieces(data: bytes, bounds: Offsets) -> pa.Array:
    """The bytes between each bound and the next, without a copy."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(bounds, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


def joined(runs: pa.Array) -> bytes:
    if not len(runs):
        return b""
    _, offsets, values = runs.buffers()
    bounds = np.frombuffer(offsets, np.int64)
    return bytes(memoryview(values)[bounds[runs.offset] : bounds[runs.offset + len(runs)]])


def without_spans(data: bytes, spans: Offsets) -> bytes:
    """The spans are (start, end) pairs, in order and not overlapping."""
    starts, ends = np.append(0, spans[:, 1]), np.append(spans[:, 0], len(data))
    has_bytes = starts < ends
    # Unlike an Arrow buffer, this becomes bytes without a second copy of the file.
    rest = io.BytesIO()
    rest.writelines(
        map(memoryview(data).__getitem__, map(slice, starts[has_bytes], ends[has_bytes]))
    )
    return rest.getvalue()

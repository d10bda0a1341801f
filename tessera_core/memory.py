"""Keeps a web process small, though it previews large files and writes large downloads."""

import ctypes
import gc
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

Work = Literal["preview", "download"]

_M_ARENA_MAX = -8
_JEMALLOC = "narenas:1,tcache:false,dirty_decay_ms:0,muzzy_decay_ms:0"
_turns: dict[Work, threading.RLock] = {}


def stay_small() -> None:
    """Call it before polars and pyarrow load. Each allocator would keep memory for each thread."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("_RJEM_MALLOC_CONF", _JEMALLOC)  # That of polars.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    _turns.update({work: threading.RLock() for work in get_args(Work)})


@contextmanager
def in_turn(work: Work) -> Iterator[None]:
    """After `stay_small`, one at a time does such work, and in memory that others have freed."""
    if work not in _turns:
        yield
        return
    import pyarrow as pa  # Slow to load.

    with _turns[work]:
        gc.collect()  # A page and its form are a cycle, which holds its previews.
        pa.system_memory_pool().release_unused()
        yield

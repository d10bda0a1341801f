"""Lets a process's API reads run one at a time, in the order in which they came.

A read is nearly all Python. Threads that run several at once only pass the GIL about, which takes
a fifth more time in all, and lets an unlucky read wait several times as long as the rest.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# So that a download, or a distant database, holds nobody up for long.
LONGEST_WAIT_SECONDS = 0.08


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: threading.Event | None = None

    @contextmanager
    def taken(self) -> Iterator[None]:
        done = threading.Event()
        with self._lock:
            ahead, self._latest = self._latest, done
        try:
            if ahead:
                ahead.wait(LONGEST_WAIT_SECONDS)
            yield
        finally:
            done.set()

"""Counts requests in memory, and adds the counts to the database every few seconds."""

import threading
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPMethod

from django.db import Error, connection, transaction
from django.db.models import F

from tessera_site.operations.models import RequestTally

SAVE_SECONDS = 5.0
# The last stands for "any longer".
BUCKETS_MS = (5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 10_000, 2**31 - 1)

Kind = tuple[str, str, int, int]  # route, method, status, bucket

_unsaved: dict[Kind, tuple[int, float]] = {}
_lock = threading.Lock()


def known_method(method: str | None) -> str:
    """A caller can make up any number of methods, and each would become a series."""
    return method if method and method in HTTPMethod.__members__ else "other"


def count(route: str, method: str, status: int, seconds: float) -> None:
    bucket = BUCKETS_MS[bisect_left(BUCKETS_MS, 1000 * seconds, hi=len(BUCKETS_MS) - 1)]
    _add((route, method, status, bucket), 1, seconds)


def _add(kind: Kind, requests: int, seconds: float) -> None:
    with _lock:
        before = _unsaved.get(kind, (0, 0.0))
        _unsaved[kind] = before[0] + requests, before[1] + seconds


def save() -> None:
    with _lock:
        taken = sorted(_unsaved.items())  # One order for every process, so none deadlocks.
        _unsaved.clear()
    if not taken:
        return
    try:
        with transaction.atomic():
            for (route, method, status, within_ms), (requests, seconds) in taken:
                kind = {"route": route, "method": method, "status": status, "within_ms": within_ms}
                more = {"count": F("count") + requests, "seconds": F("seconds") + seconds}
                while not RequestTally.objects.filter(**kind).update(**more):
                    RequestTally.objects.get_or_create(defaults=None, **kind)
    except Error:
        for unsaved, amounts in taken:
            _add(unsaved, *amounts)


@contextmanager
def being_saved() -> Iterator[None]:
    ended = threading.Event()

    def keep_saving() -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(SAVE_SECONDS)
            save()
            with suppress(Error):
                connection.close()

    saver = threading.Thread(target=keep_saving, daemon=True)
    saver.start()
    try:
        yield
    finally:
        ended.set()
        saver.join(timeout=2)

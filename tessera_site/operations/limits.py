"""Rate limits, which hold across every process that shares the database.

A process counts a caller's requests by itself, and adds them to the database each time that they
come to a hundredth of the limit. So most requests cost no query, nobody is refused early, and a
caller can get at most a hundredth more from each process.
"""

import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_network

from django.conf import settings
from django.db import Error, transaction
from django.db.models import F
from django.http import HttpRequest
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from tessera_core.errors import RateLimited
from tessera_core.projects.access import Actor
from tessera_site.operations.models import RateWindow


@dataclass
class _Minute:
    number: int
    unreported: Counter[str] = field(default_factory=Counter)
    spent: set[str] = field(default_factory=set)


class Limiter:
    def __init__(self) -> None:
        self._minute = _Minute(0)
        self._lock = threading.Lock()

    def admit(self, caller: str, what: str, *, limit: int, reason: str = "rate_limited") -> None:
        if not limit:
            return
        number, second = divmod(int(time.time()), 60)
        if self._is_over(f"{what} {caller}", number, limit):
            wait = 60 - second
            raise RateLimited(
                reason,
                f"This caller is over its limit of {limit:,} {what} a minute. Wait {wait} s.",
                limit_per_minute=limit,
                retry_after_seconds=wait,
            )

    def _is_over(self, caller: str, number: int, limit: int) -> bool:
        with self._lock:
            if self._minute.number != number:
                self._minute = _Minute(number)
            minute = self._minute
            if caller in minute.spent:
                return True
            minute.unreported[caller] += 1
            if minute.unreported[caller] < limit // 100:
                return False
            count = minute.unreported.pop(caller)
        try:
            if _add(caller, number, count) > limit:
                minute.spent.add(caller)
        except Error:
            return False  # With a full disk, say, reading must go on.
        return caller in minute.spent


@transaction.atomic
def _add(caller: str, minute: int, count: int) -> int:
    window, is_new = RateWindow.objects.get_or_create(caller=caller, minute=minute)
    if is_new:
        RateWindow.objects.filter(minute__lt=minute - 1).delete()
    row = RateWindow.objects.filter(pk=window.pk)
    row.update(count=F("count") + count)
    return row.get().count


_limiter = Limiter()


def _admit(caller: str, method: str | None) -> None:
    if method in SAFE_METHODS:
        _limiter.admit(caller, "reads", limit=settings.TESSERA_READS_PER_MINUTE)
    else:
        _limiter.admit(caller, "writes", limit=settings.TESSERA_WRITES_PER_MINUTE)


class KeyLimit(BaseThrottle):
    """Counts a key only once it is known to be genuine, so that nobody can spend another's."""

    def allow_request(self, request: Request, view: object) -> bool:
        if isinstance(request.auth, Actor):
            _admit(request.auth.name, request.method)
        return True


def admit_to_page(request: HttpRequest) -> None:
    if request.user.is_authenticated:
        _admit(f"user:{request.user.pk}", request.method)
    elif request.method not in SAFE_METHODS:
        # Checking a password is slow on purpose, and the lock-out counts each name apart.
        _limiter.admit(_address(request), "sign-ins", limit=settings.TESSERA_SIGN_INS_PER_MINUTE)


def count_wrong_key(request: HttpRequest) -> None:
    limit = settings.TESSERA_WRONG_KEYS_PER_MINUTE
    _limiter.admit(_address(request), "wrong keys", limit=limit, reason="too_many_wrong_keys")


def _address(request: HttpRequest) -> str:
    address = request.META.get("REMOTE_ADDR", "")[:45]
    with suppress(ValueError):  # In IPv6, one machine has a whole /64 to choose from.
        address = IPv6Address(address).ipv4_mapped or ip_network(f"{address}/64", strict=False)
    return f"address:{address}"

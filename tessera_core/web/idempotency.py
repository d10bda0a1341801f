from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from tessera_core.canonical import fingerprint
from tessera_core.errors import InvalidArgument
from tessera_core.projects.models import Environment
from tessera_core.web.models import IdempotencyRecord

HEADER = "Idempotency-Key"
LONGEST_KEY = 255
KEPT_FOR = timedelta(hours=24)


def once(
    act: Callable[[], Any], *, environment: Environment, key: str, request_fingerprint: str
) -> tuple[Any, bool]:
    """The answer of `act`, and whether it is a replay. A refusal leaves the key unused."""
    if not 0 < len(key) <= LONGEST_KEY:
        raise InvalidArgument(
            "invalid_idempotency_key", f"{HEADER} must be 1 to {LONGEST_KEY} characters long."
        )
    IdempotencyRecord.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
    # A twin request waits on the unique key until this commits, then finds the answer.
    with transaction.atomic():
        record, created = IdempotencyRecord.objects.get_or_create(
            environment=environment,
            key_fingerprint=fingerprint(key),
            defaults={"request_fingerprint": request_fingerprint},
        )
        if created:
            record.answer = act()
            record.save(update_fields=["answer"])
    if record.request_fingerprint != request_fingerprint:
        raise InvalidArgument(
            "idempotency_key_reused",
            f"This {HEADER} was used for a different request. Use a new key for each request.",
        )
    return record.answer, not created

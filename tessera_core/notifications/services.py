"""Addresses, and `notify`, which leaves a notification for each that wants it."""

import base64
import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils import timezone

from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.notifications import scheduling
from tessera_core.notifications.declarations import EVENTS, TEST_EVENT, Kind
from tessera_core.notifications.models import Notification, Webhook
from tessera_core.projects import access_changes
from tessera_core.projects.access import Actor
from tessera_core.projects.encryption import cipher
from tessera_core.projects.models import Environment, Role

SECRET_PREFIX = "whsec_"
_PURPOSE = "notifications"
# No quotes and no `?`, with which a header could be made to name someone else.
_MAILBOX = re.compile(r"(?=.{,254}$)[\w.+'&=#-]+@[\w.-]+", re.ASCII)
_HOST = re.compile(r"([\w.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:\d{1,5})?", re.ASCII | re.IGNORECASE)


def notify(
    environment: Environment | str, event: str, subject_id: str, text: str, **data: Any
) -> None:
    """Call it in the transaction that records the event, so that both last or neither does.

    `text` is a few plain sentences, and `data` is small JSON. They leave Tessera, where no deletion
    can follow, so neither may hold an entity's id or a cell of a file.
    """
    if event not in EVENTS:
        raise ValueError(f"{event!r} is not an event.")
    written = json.dumps(data, default=lambda number: number.item())
    data = json.loads(written, parse_constant=lambda _: None)
    for webhook in Webhook.objects.filter(environment=environment, status=Webhook.Status.ACTIVE):
        if event in (webhook.events or EVENTS):
            _leave(webhook, event, subject_id, text, data)


def add_webhook(actor: Actor, **fields: Any) -> Webhook:
    return save_webhook(actor, draft_webhook(actor, **fields))


def draft_webhook(
    actor: Actor,
    *,
    address: str,
    kind: Kind | None = None,
    events: Sequence[str] = (),
    name: str = "",
) -> Webhook:
    """Checked, and not saved. It looks the host up, which no transaction should wait for."""
    from tessera_core.notifications.network import allowed_addresses  # Loads HTTP and TLS.

    actor.require(Role.ADMIN)
    if kind == "email" or (kind is None and "@" in address and "/" not in address):
        kind, shown = "email", _mailbox(address)
        require_mail()
    else:
        url = _url(address)
        allowed_addresses(url)
        kind = kind or ("slack" if url.hostname == "hooks.slack.com" else "webhook")
        shown = f"{url.scheme}://{url.netloc}/…"
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    return Webhook(
        environment=actor.environment,
        kind=kind,
        name=name,
        shown_address=shown,
        encrypted_address=_encrypt(address),
        encrypted_secret=_encrypt(secret) if kind == "webhook" else "",
        events=list(events),
    )


@transaction.atomic
def save_webhook(actor: Actor, draft: Webhook) -> Webhook:
    draft.save()
    actor.audit("webhook.added", draft.id)
    return draft


def secret_of(webhook: Webhook) -> str:
    """Only for the answer to the request that added it. Empty if it signs nothing."""
    return webhook.encrypted_secret and decrypt(webhook.encrypted_secret)


@transaction.atomic
def send_test(actor: Actor, webhook_id: str) -> Notification:
    """It is tried once. While one is on its way, that one stands for any other."""
    actor.require(Role.ADMIN)
    webhook = actor.get(Webhook.objects.select_for_update(no_key=True), webhook_id)
    if webhook.status != Webhook.Status.ACTIVE:
        raise FailedPrecondition("webhook_removed", f"{webhook.id} was removed. Add it again.")
    actor.audit("webhook.tested", webhook.id)
    tests = webhook.notifications.filter(event=TEST_EVENT, status=Notification.Status.PENDING)
    if not tests.exists():
        test = _leave(webhook, TEST_EVENT, webhook.id, "This is a test. The address works.", {})
        scheduling.start_attempt(test, is_last=True)
    return tests.get()


@transaction.atomic
def remove_webhook(actor: Actor, webhook_id: str) -> Webhook:
    """Its log stays, and whatever is unsent is cancelled."""
    actor.require(Role.ADMIN)
    webhook = actor.get(Webhook.objects.all(), webhook_id)
    if deactivate(webhook.id):
        access_changes.note(access_changes.RemovedWebhook(webhook.id))
        actor.audit("webhook.removed", webhook.id)
    webhook.refresh_from_db()
    return webhook


def deactivate(webhook_id: str) -> bool:
    """Whether it was active."""
    active = Webhook.objects.filter(id=webhook_id, status=Webhook.Status.ACTIVE)
    changed = active.update(
        status=Webhook.Status.REMOVED, encrypted_address="", encrypted_secret=""
    )
    scheduling.cancel(Notification.objects.filter(webhook=webhook_id))
    return bool(changed)


def require_mail() -> None:
    if not settings.TESSERA_EMAIL_FROM:
        raise FailedPrecondition(
            "email_not_set_up",
            "Tessera has no mail server. Whoever runs it can set TESSERA_EMAIL_URL and "
            "TESSERA_EMAIL_FROM.",
            field="address",
        )


def decrypt(token: str) -> str:
    return cipher(_PURPOSE).decrypt(token).decode()


def _encrypt(text: str) -> str:
    return cipher(_PURPOSE).encrypt(text.encode()).decode()


def _leave(webhook: Webhook, event: str, subject_id: str, text: str, data: Any) -> Notification:
    return webhook.notifications.create(
        environment_id=webhook.environment_id,
        event=event,
        subject_id=subject_id,
        text=text,
        data=data,
        next_attempt_at=timezone.now(),
    )


def _mailbox(address: str) -> str:
    with suppress(ValidationError):
        validate_email(address)
        if _MAILBOX.fullmatch(address):
            return address
    raise InvalidArgument(
        "invalid_value", "Give one email address, such as team@example.com.", field="address"
    )


def _url(address: str) -> SplitResult:
    """The refusal never quotes it."""
    with suppress(ValueError):
        url = urlsplit(address)
        is_plain = re.fullmatch("[!-~]+", address) and _HOST.fullmatch(url.netloc)
        if is_plain and url.scheme in ("https", "http") and url.port != 0:
            return url
    raise InvalidArgument(
        "invalid_value",
        "Give a URL such as https://example.com/hook, in ASCII and with no user name or password.",
        field="address",
    )

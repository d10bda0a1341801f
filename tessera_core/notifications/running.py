"""The job that makes one attempt at a notification, and what it sends to each kind of address."""

import base64
import hmac
import html
import textwrap
import time
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import NoReverseMatch

from tessera_core.canonical import rfc3339
from tessera_core.errors import Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.notifications import network, scheduling
from tessera_core.notifications.models import Notification, Webhook
from tessera_core.notifications.services import SECRET_PREFIX, decrypt, require_mail
from tessera_core.pages.routes import record_url


def send(notification: Notification, attempt: Attempt) -> None:
    status, http_status = Notification.Status.CANCELLED, None
    if notification.status != status and notification.webhook.status == Webhook.Status.ACTIVE:
        try:
            status, http_status = Notification.Status.SUCCEEDED, _deliver(notification, attempt)
        except Refusal as refusal:
            raise JobFailure(refusal.reason, refusal.message) from None
    attempt.succeed(status=status, http_status=http_status, next_attempt_at=None)
    scheduling.start_due()


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    """By Standard Webhooks 1.0.0: https://www.standardwebhooks.com"""
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def _deliver(notification: Notification, attempt: Attempt) -> int | None:
    kind, address = notification.webhook.kind, decrypt(notification.webhook.encrypted_address)
    if kind == "email":
        _mail(notification, address)
        return None
    body, headers = (_for_slack if kind == "slack" else _signed)(notification)
    headers |= {"Content-Type": "application/json", "User-Agent": "Tessera"}
    status = network.post(address, body, headers)
    if 200 <= status < 300:
        return status
    no_more = {"next_attempt_at": None} if status == HTTPStatus.GONE else {}
    attempt.report_progress(1.0, http_status=status, **no_more)
    advice = " Redirects are not followed, so add the address that it leads to."
    raise JobFailure("rejected", f"The receiver answered {status}.{advice * (status // 100 == 3)}")


def _signed(notification: Notification) -> tuple[bytes, dict[str, str]]:
    environment, link = notification.environment, _link(notification)
    data = notification.data | {
        "subject_id": notification.subject_id,
        "text": notification.text,
        "project_id": environment.project_id,
        "environment": environment.name,
        **({"url": link} if link else {}),
    }
    event = {"type": notification.event, "timestamp": rfc3339(notification.created_at)}
    body, now = msgspec.json.encode(event | {"data": data}), str(int(time.time()))
    secret = decrypt(notification.webhook.encrypted_secret)
    return body, {
        "webhook-id": notification.id,
        "webhook-timestamp": now,
        "webhook-signature": signature(secret, notification.id, now, body),
    }


def _for_slack(notification: Notification) -> tuple[bytes, dict[str, str]]:
    """Escaped, a model's name can neither call a whole channel nor pass for a link."""
    text = html.escape(_in_words(notification), quote=False)
    return msgspec.json.encode({"text": text, "mrkdwn": False, "unfurl_links": False}), {}


def _mail(notification: Notification, address: str) -> None:
    require_mail()
    words, host = _in_words(notification), urlsplit(settings.TESSERA_PUBLIC_URL).hostname
    message = EmailMessage(
        textwrap.shorten(_headline(notification), 160, placeholder="…"),  # It makes one line.
        words,
        settings.TESSERA_EMAIL_FROM,
        [address],
        # With the same id each time, a mailbox can drop a repeat.
        headers={
            "Message-ID": f"<{notification.id}@{host or 'tessera.invalid'}>",
            "Auto-Submitted": "auto-generated",
        },
    )
    try:
        network.within(network.TIMEOUT_SECONDS, message.send)
    except TimeoutError:
        raise JobFailure(network.NO_ANSWER, "The mail server did not answer in time.") from None
    except OSError as error:  # smtplib's are among them, and quote the server.
        fault = " ".join(map(str, [type(error).__name__, getattr(error, "smtp_code", "")]))
        words = f"The mail server did not take it ({fault.strip()})."
        raise JobFailure("mail_failed", words) from None


def _headline(notification: Notification) -> str:
    environment = notification.environment
    return f"[Tessera: {environment.project.name}, {environment.name}] {notification.text}"


def _in_words(notification: Notification) -> str:
    return f"{_headline(notification)}\n{_link(notification)}".strip()


def _link(notification: Notification) -> str:
    if settings.TESSERA_PUBLIC_URL:
        with suppress(NoReverseMatch):  # Some kinds of record have no page.
            return settings.TESSERA_PUBLIC_URL + record_url(notification.subject_id)
    return ""

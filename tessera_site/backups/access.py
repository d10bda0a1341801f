"""Changes of access in the ledger, so that a restore gives nobody back what they have lost since.

A restore only takes away. Each key and user keeps the lesser of what the database and the ledger
give them, and a user gets their latest password.
"""

import logging
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.dispatch import receiver

from tessera_core.entities import crypto, ledger
from tessera_core.entities.reapplying import CHECK_SECONDS
from tessera_core.errors import FailedPrecondition, Refusal
from tessera_core.jobs.relay import upkeep
from tessera_core.notifications.services import deactivate
from tessera_core.projects.access_changes import (
    Active,
    Fact,
    Member,
    Password,
    RemovedWebhook,
    RevokedKey,
    Superuser,
    access_changed,
)
from tessera_core.projects.models import AccessChange, ApiKey, AuditEntry, Membership, Role
from tessera_core.projects.services import audit_server
from tessera_core.uploads import storage

logger = logging.getLogger(__name__)

FOLDER = f"{ledger.FOLDER}access/"
# How things stood when the ledger began to carry access. Every other entry replaces it.
OPENING_ID = f"acc_{'0' * 26}"
_OPENING_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_next_check = 0.0


class AccessEntry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    made_at: datetime
    facts: list[Fact]


@receiver(access_changed)
def write_new_entries(**_: Any) -> None:
    """Encrypted, so that whoever has the store can neither read a password's hash nor set one."""
    for change in AccessChange.objects.filter(facts__isnull=False):
        key = FOLDER + change.id
        if change.facts and not default_storage.exists(key):
            entry = AccessEntry(change.created_at, msgspec.convert(change.facts, list[Fact]))
            content = crypto.encrypt([msgspec.json.encode(entry).decode()]).encode()
            if (saved := default_storage.save(key, ContentFile(content))) != key:
                storage.discard(saved)  # Another process wrote the same entry first.
        AccessChange.objects.filter(id=change.id).update(facts=None)


def reapply_changes() -> list[str]:
    """Applies the entries that the database does not know, and says what that took away."""
    listed = {key.removeprefix(FOLDER) for key in storage.keys_under(FOLDER) if is_entry(key)}
    unknown = listed - set(AccessChange.objects.values_list("id", flat=True))
    taken = _reapply({each: _read(each) for each in listed}, unknown) if unknown else []
    if not AccessChange.objects.filter(id=OPENING_ID).exists():
        facts = msgspec.to_builtins(list(_as_things_stand()))
        opening = AccessChange(id=OPENING_ID, created_at=_OPENING_TIME, facts=facts)
        AccessChange.objects.bulk_create([opening], ignore_conflicts=True)
    write_new_entries()
    return taken


@receiver(upkeep)
def catch_up(**_: Any) -> None:
    """As each process starts, and now and then: the database may have been restored by any tool."""
    global _next_check
    write_new_entries()
    if time.monotonic() < _next_check:
        return
    try:
        if taken := reapply_changes():
            logger.warning("Applied %d changes of access again, from the ledger.", len(taken))
    except Refusal as refusal:
        logger.error("Revoked keys and removed members may be back. %s", refusal.message)
    _next_check = time.monotonic() + CHECK_SECONDS


def end_sessions() -> None:
    """All of them, since no record says which had been signed out of."""
    Session.objects.all().delete()
    # A one-time link is bound to the password, and may have been spent.
    by_link_only = User.objects.filter(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    by_link_only.update(password=make_password(None))


def is_entry(key: str) -> bool:
    return bool(re.fullmatch(rf"{FOLDER}acc_\w{{26}}", key))


def decode(key: str, content: bytes) -> AccessEntry:
    from cryptography.fernet import InvalidToken

    try:
        [text] = crypto.decrypt(content.decode())
        return msgspec.json.decode(text, type=AccessEntry)
    except (InvalidToken, ValueError, msgspec.DecodeError):
        raise FailedPrecondition(
            "ledger_damaged",
            f"The ledger's {key} is damaged, or a later version of Tessera wrote it. Upgrade, or "
            "replace it from another copy of the ledger. If there is none, remove it, and check "
            "every key, member and password.",
        ) from None


def _read(change_id: str) -> AccessEntry:
    with default_storage.open(FOLDER + change_id) as file:
        return decode(FOLDER + change_id, file.read())


@transaction.atomic
def _reapply(entries: dict[str, AccessEntry], unknown: set[str]) -> list[str]:
    latest = {
        fact.subject: (change_id, fact)
        for change_id in sorted(entries, key=lambda each: (entries[each].made_at, each))
        for fact in entries[change_id].facts
    }
    taken = []
    for change_id, fact in latest.values():
        if change_id in unknown and (done := _take_away(fact)):
            audit_server("automatic", "access.changed_again", done)
            taken.append(done)
    seen = (AccessChange(id=each, created_at=entries[each].made_at) for each in unknown)
    AccessChange.objects.bulk_create(seen, ignore_conflicts=True)
    end_sessions()
    return taken


def _take_away(fact: Fact) -> str | None:
    user = User.objects.filter(username=fact.name)
    match fact:
        case RevokedKey():
            if ApiKey.objects.filter(prefix=fact.name, revoked=False).update(revoked=True):
                return f"The key {fact.name} is revoked"
        case RemovedWebhook():
            if deactivate(fact.name):
                return f"The address {fact.name} is removed"
        case Member():
            return _lower(fact)
        case Active(is_active=False):
            if user.filter(is_active=True).update(is_active=False):
                return f"{fact.name} is deactivated"
        case Superuser(is_superuser=False):
            if user.filter(is_superuser=True).update(is_superuser=False, is_staff=False):
                return f"{fact.name} is no longer a superuser"
        case Password():
            if user.exclude(password=fact.hashed).update(password=fact.hashed):
                return f"{fact.name} has their later password"
    return None


def _lower(fact: Member) -> str | None:
    member = Membership.objects.filter(user__username=fact.name, project=fact.project_id).first()
    if member is None:
        return None
    if fact.role is None:
        member.delete()
        return f"{fact.name} is no longer in {member.project.name}"
    if Role.values.index(fact.role) >= Role.values.index(member.role):
        return None
    member.role = fact.role
    member.save(update_fields=["role"])
    return f"{fact.name} has the {fact.role} role in {member.project.name}"


def _as_things_stand() -> Iterator[Fact]:
    yield from map(RevokedKey, ApiKey.objects.filter(revoked=True).values_list("prefix", flat=True))
    for user in User.objects.all():
        yield Active(user.username, user.is_active)
        yield Superuser(user.username, user.is_superuser)
        if user.has_usable_password():
            yield Password(user.username, user.password)
    removals = AuditEntry.objects.filter(action="member.removed")
    for name, project_id in removals.values_list("subject", "project"):
        yield Member(name, project_id, None)
    # After the removals, which they replace for whoever has joined again.
    for name, project_id, role in Membership.objects.values_list(
        "user__username", "project", "role"
    ):
        yield Member(name, project_id, role)

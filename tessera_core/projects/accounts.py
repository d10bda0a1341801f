"""Changing a user, which concerns the whole server. `by` names who did it, for the audit log."""

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.projects.access_changes import Active, Password, Superuser, note
from tessera_core.projects.models import AuditEntry


@transaction.atomic
def set_password(user: User, *, password: str, by: str) -> None:
    """It also ends the user's sessions, which are bound to the old one."""
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise InvalidArgument("invalid_password", " ".join(error.messages)) from None
    user.set_password(password)
    user.save(update_fields=["password"])
    note(Password(user.username, user.password))
    audit_server(by, "user.password_set", user.username)


@transaction.atomic
def set_active(user: User, *, active: bool, by: str) -> None:
    if not active:
        _require_another_superuser(user)
    if User.objects.filter(pk=user.pk, is_active=not active).update(is_active=active):
        note(Active(user.username, active))
        audit_server(by, "user.activated" if active else "user.deactivated", user.username)


@transaction.atomic
def set_superuser(user: User, *, superuser: bool, by: str) -> None:
    if not superuser:
        _require_another_superuser(user)
    other = User.objects.filter(pk=user.pk, is_superuser=not superuser)
    if other.update(is_superuser=superuser, is_staff=superuser):
        note(Superuser(user.username, superuser))
        audit_server(by, "superuser.granted" if superuser else "superuser.revoked", user.username)


def audit_server(by: str, action: str, subject: str) -> None:
    AuditEntry.objects.create(actor=by, action=action, subject=subject[:200])


def _require_another_superuser(user: User) -> None:
    superusers = User.objects.select_for_update().filter(is_superuser=True, is_active=True)
    if list(superusers.order_by("pk")) == [user]:
        raise FailedPrecondition(
            "last_superuser", "Nobody else could open the admin console. Make a superuser first."
        )

"""Administering projects, keys and users. `by` names who did it, for the audit log."""

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from tessera_core.errors import FailedPrecondition, InvalidArgument, NotFound
from tessera_core.projects.access import Actor
from tessera_core.projects.access_changes import (
    Active,
    Member,
    Password,
    RevokedKey,
    Superuser,
    note,
)
from tessera_core.projects.models import ApiKey, AuditEntry, Environment, Membership, Project, Role


def find_project(name: str) -> Project:
    try:
        return Project.objects.get(name=name)
    except Project.DoesNotExist:
        raise NotFound("project_not_found", f"There is no project named {name!r}.") from None


def find_user(username: str) -> User:
    try:
        return User.objects.get(username=username)
    except User.DoesNotExist:
        raise NotFound("user_not_found", f"There is no user named {username!r}.") from None


def find_key(prefix: str) -> ApiKey:
    key: ApiKey | None = ApiKey.objects.filter(prefix=prefix).first()
    if key is None:
        raise NotFound("key_not_found", "No key has that prefix. `tessera keys list` shows them.")
    return key


@transaction.atomic
def ensure_project(name: str, *, by: str) -> Project:
    _check_name(name, "project", longest=100)
    project, created = Project.objects.get_or_create(name=name)
    if created:
        for environment in Environment.Name:
            Environment.objects.create(project=project, name=environment)
        _audit(project, by, "project.created", project.id)
    return project


@transaction.atomic
def create_key(actor: Actor, *, role: Role, name: str) -> str:
    """Returns the key itself, which cannot be read again: only its hash is stored."""
    actor.require(Role.ADMIN)
    _check_name(name, "key", longest=50)
    record, key = ApiKey.objects.create_key(environment=actor.environment, role=role, name=name)
    actor.audit("key.created", record.prefix)
    return key


@transaction.atomic
def revoke_key(actor: Actor, *, prefix: str) -> None:
    actor.require(Role.ADMIN)
    if not actor.environment.api_keys.filter(prefix=prefix).update(revoked=True):
        raise NotFound("key_not_found", "This environment has no key with that prefix.")
    note(RevokedKey(prefix))
    actor.audit("key.revoked", prefix)


@transaction.atomic
def create_user(
    username: str, *, password: str | None, project: Project, role: Role, superuser: bool, by: str
) -> User:
    """Without a password the user can sign in by a one-time link only."""
    user = User(username=username, is_superuser=superuser, is_staff=superuser)
    try:
        if password is not None:
            validate_password(password, user)
        user.set_password(password)
        user.full_clean()
    except ValidationError as error:
        raise InvalidArgument("invalid_user", " ".join(error.messages)) from None
    user.save()
    _audit(project, by, "superuser.created" if superuser else "user.created", user.username)
    grant_role(user, project=project, role=role, by=by)
    return user


@transaction.atomic
def grant_role(user: User, *, project: Project, role: Role, by: str) -> None:
    Membership.objects.update_or_create(user=user, project=project, defaults={"role": role})
    note(Member(user.username, project.id, str(role)))
    _audit(project, by, f"member.made_{role}", user.username)


@transaction.atomic
def remove_member(user: User, *, project: Project, by: str) -> None:
    removed, _ = project.memberships.filter(user=user).delete()
    if not removed:
        raise NotFound("member_not_found", f"{user.username} is not a member of {project.name}.")
    note(Member(user.username, project.id, None))
    _audit(project, by, "member.removed", user.username)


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


def _check_name(name: str, noun: str, *, longest: int) -> None:
    if not (0 < len(name) <= longest and name.isprintable() and name == name.strip()):
        raise InvalidArgument(
            "invalid_name",
            f"A {noun}'s name is 1 to {longest} printable characters, with no space around them.",
        )


def _audit(project: Project, actor: str, action: str, subject: str) -> None:
    AuditEntry.objects.create(project=project, actor=actor, action=action, subject=subject)

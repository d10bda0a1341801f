"""Administering projects. `by` names who did it, for the audit log."""

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from tessera_core.errors import InvalidArgument, NotFound
from tessera_core.projects.access import Actor
from tessera_core.projects.access_changes import Member, RevokedKey, note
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


def _check_name(name: str, noun: str, *, longest: int) -> None:
    if not (0 < len(name) <= longest and name.isprintable() and name == name.strip()):
        raise InvalidArgument(
            "invalid_name",
            f"A {noun}'s name is 1 to {longest} printable characters, with no space around them.",
        )


def _audit(project: Project, actor: str, action: str, subject: str) -> None:
    AuditEntry.objects.create(project=project, actor=actor, action=action, subject=subject)

"""Commands for projects, their keys and their members."""

import os
from collections.abc import Iterable

import click

from tessera.cli.local import local
from tessera.data_folder import OPERATOR, operator

ROLES = click.Choice(["viewer", "analyst", "admin"])
project_option = click.option("--project", required=True, metavar="NAME")


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command("create")
@project_option
@click.option(
    "--environment", type=click.Choice(["live", "test"]), default="live", show_default=True
)
@click.option("--role", type=ROLES, default="admin", show_default=True)
@click.option("--name", default="unnamed", help="What the key is for.")
@local
def create_key(project: str, environment: str, role: str, name: str) -> None:
    """Print a new key, creating the project if need be. It is shown only this once."""
    from django.db import transaction

    from tessera_core.projects import services
    from tessera_core.projects.models import Role

    with transaction.atomic():
        actor = operator(services.ensure_project(project, by=OPERATOR), environment)
        key = services.create_key(actor, role=Role(role), name=name)
    click.echo(key)


@keys.command("list")
@project_option
@local
def list_keys(project: str) -> None:
    """List a project's keys by their prefixes."""
    from tessera_core.projects.models import ApiKey
    from tessera_core.projects.services import find_project

    found = ApiKey.objects.filter(environment__project=find_project(project))
    _print_rows(
        (
            key.prefix,
            key.environment.name,
            key.role,
            "revoked" if key.revoked else "active",
            key.name,
        )
        for key in found.select_related("environment")
    )


@keys.command("revoke")
@click.argument("prefix")
@local
def revoke_key(prefix: str) -> None:
    """Revoke the key that starts with PREFIX: the part before its dot."""
    from tessera_core.projects import services

    key = services.find_key(prefix.partition(".")[0])
    actor = operator(key.environment.project, key.environment.name)
    services.revoke_key(actor, prefix=key.prefix)
    click.echo(f"Revoked {key.prefix}.")


@click.group()
def users() -> None:
    """Manage who can sign in to the pages."""


@users.command("create")
@click.argument("name")
@project_option
@click.option("--role", type=ROLES, default="analyst", show_default=True)
@click.option("--superuser", is_flag=True, help="Let them into every project.")
@local
def create_user(name: str, project: str, role: str, superuser: bool) -> None:
    """Create a user. Asks for a password, or reads TESSERA_PASSWORD."""
    from django.db import transaction

    from tessera_core.projects import services
    from tessera_core.projects.models import Role

    password = os.environ.get("TESSERA_PASSWORD") or click.prompt(
        "Password", hide_input=True, confirmation_prompt=True
    )
    with transaction.atomic():
        services.create_user(
            name,
            password=password,
            project=services.ensure_project(project, by=OPERATOR),
            role=Role(role),
            superuser=superuser,
            by=OPERATOR,
        )
    click.echo(f"Created {name}, with the {role} role in {project}.")


@users.command("grant")
@click.argument("name")
@project_option
@click.option("--role", type=ROLES, required=True)
@local
def grant_role(name: str, project: str, role: str) -> None:
    """Give a user a role in a project, in place of any they had there."""
    from tessera_core.projects.models import Role
    from tessera_core.projects.services import find_project, find_user, grant_role

    grant_role(find_user(name), project=find_project(project), role=Role(role), by=OPERATOR)
    click.echo(f"{name} has the {role} role in {project}.")


@users.command("remove")
@click.argument("name")
@project_option
@local
def remove_member(name: str, project: str) -> None:
    """Take a user out of a project."""
    from tessera_core.projects.services import find_project, find_user, remove_member

    remove_member(find_user(name), project=find_project(project), by=OPERATOR)
    click.echo(f"{name} is no longer in {project}.")


@users.command("list")
@project_option
@local
def list_members(project: str) -> None:
    """List a project's members and their roles."""
    from tessera_core.projects.services import find_project

    members = find_project(project).memberships.order_by("user__username")
    _print_rows(members.values_list("user__username", "role"))


@click.command()
@local
def projects() -> None:
    """List the projects."""
    from tessera_core.projects.models import Project

    _print_rows(Project.objects.order_by("name").values_list("id", "name"))


@click.command()
@click.option("--project", metavar="NAME", help="Without it: every project, and the server itself.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True)
@local
def audit(project: str | None, limit: int) -> None:
    """Show who did what, newest first."""
    from tessera_core.canonical import rfc3339
    from tessera_core.projects.models import AuditEntry
    from tessera_core.projects.services import find_project

    entries = AuditEntry.objects.order_by("-pk")
    entries = (entries.filter(project=find_project(project)) if project else entries)[:limit]
    rows = entries.values_list("created_at", "environment__name", "actor", "action", "subject")
    _print_rows((rfc3339(at), environment or "-", *rest) for at, environment, *rest in rows)


def _print_rows(rows: Iterable[Iterable[str]]) -> None:
    for row in rows:
        click.echo("\t".join(row))

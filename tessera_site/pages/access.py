"""Who can enter a project: its members and keys, and what they did."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.shortcuts import redirect
from django.urls import reverse

from tessera_core.errors import InvalidArgument, NotFound
from tessera_core.pages import fields
from tessera_core.pages.base import Action, Page
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import ListPage
from tessera_core.pages.routes import scoped
from tessera_core.projects import services
from tessera_core.projects.models import AuditEntry, Role

ROLES = (
    "A viewer reads. An analyst also uploads and evaluates. "
    "An admin also promotes, deletes and manages access."
)


def _role_field() -> forms.Field:
    return fields.one_of(
        "Role", dict(Role.choices), ROLES, blank=None, required=True, initial="analyst"
    )


class Members(Page):
    section = "members"
    template = "projects/members.html"
    title = "Members"
    role = Role.ADMIN

    def context(self) -> dict[str, Any]:
        members = self.actor.environment.project.memberships.select_related("user")
        return {"members": members.order_by("user__username"), "roles": Role.values, "about": ROLES}


class AddMember(FormPage):
    """Only a superuser makes accounts: else one project could plant a name that another trusts."""

    section = "members"
    role = Role.ADMIN
    title = "Add a member"
    button = "Add"

    def sections(self) -> Sequence[Section]:
        asked = {
            "username": fields.text("Username", required=True, max_length=150),
            "role": _role_field(),
        }
        about = "They need an account, which a superuser can make."
        if self.request.user.is_superuser:
            about = "Give a password only to make a new account."
            widget = forms.PasswordInput({"autocomplete": "new-password"})
            asked["password"] = fields.text("First password", widget=widget, strip=False)
        return [Section("Who", asked, about)]

    def submit(self, **values: Any) -> Any:
        environment, name = self.actor.environment, values["username"]
        how: dict[str, Any] = {
            "project": environment.project,
            "role": Role(values["role"]),
            "by": self.actor.name,
        }
        if password := values.get("password"):
            services.create_user(name, password=password, superuser=False, **how)
        elif environment.project.memberships.filter(user__username=name).exists():
            raise InvalidArgument("already_member", "They are a member already.", field="username")
        else:
            services.grant_role(services.find_user(name), **how)
        return redirect("members", environment)


class ChangeMember(Action):
    section = "members"
    role = Role.ADMIN

    def act(self) -> str:
        project, asked = self.actor.environment.project, self.request.POST
        member = project.memberships.filter(user__username=asked.get("username", "")).first()
        if member is None:
            raise NotFound("member_not_found", "They are not a member of this project.")
        if member.user == self.request.user and not member.user.is_superuser:
            # So a project always keeps an admin.
            raise InvalidArgument("own_role", "Ask another admin to change your own role.")
        if "remove" in asked:
            services.remove_member(member.user, project=project, by=self.actor.name)
            return f"{member.user.username} is no longer a member."
        if asked.get("role") not in Role.values:
            raise InvalidArgument("invalid_value", "Choose one of the roles.")
        services.grant_role(
            member.user, project=project, role=Role(asked["role"]), by=self.actor.name
        )
        return f"{member.user.username} now has the {asked['role']} role."

    def then(self) -> str:
        return reverse("members", args=[self.actor.environment])


class Keys(Page):
    section = "keys"
    template = "projects/keys.html"
    title = "API keys"
    role = Role.ADMIN

    def context(self) -> dict[str, Any]:
        return {"keys": self.actor.environment.api_keys.order_by("revoked", "-created")}


class CreateKey(FormPage):
    section = "keys"
    role = Role.ADMIN
    title = "Create an API key"
    button = "Create"

    def sections(self) -> Sequence[Section]:
        asked = {
            "name": fields.text(
                "What it is for", example="nightly pipeline", required=True, max_length=50
            ),
            "role": _role_field(),
        }
        return [Section(f"For the {self.actor.environment.name} environment", asked)]

    def submit(self, **values: Any) -> Any:
        # Not by a redirect: the key would have to wait somewhere.
        key = services.create_key(self.actor, role=Role(values["role"]), name=values["name"])
        return self.render(
            "projects/key.html", key=key, server=self.request.build_absolute_uri("/")[:-1]
        )


class RevokeKey(Action):
    section = "keys"
    role = Role.ADMIN

    def act(self) -> str:
        services.revoke_key(self.actor, prefix=self.request.POST.get("prefix", ""))
        return "The key is revoked."

    def then(self) -> str:
        return reverse("keys", args=[self.actor.environment])


class AuditLog(ListPage):
    section = "audit"
    template = "projects/audit.html"
    role = Role.ADMIN
    about = "Who did what in this environment, and to the project's members."
    queryset = AuditEntry.objects.all()
    searched = ("actor", "action", "subject")

    def records(self) -> QuerySet[Any]:
        here = self.actor.environment
        return self.queryset.filter(Q(environment=here) | Q(environment=None), project=here.project)


pages = [
    scoped("members", Members),
    scoped("members/new", AddMember),
    scoped("members/change", ChangeMember),
    scoped("keys", Keys),
    scoped("keys/new", CreateKey),
    scoped("keys/revoke", RevokeKey),
    scoped("audit", AuditLog),
]

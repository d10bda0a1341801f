"""The admins of the apps that the console's kit stands on, and which so cannot import it."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User

from tessera_core.console import RecordAdmin, action, admin_of
from tessera_core.console.actions import NamedChoice, project_choice
from tessera_core.jobs.models import Job, Worker
from tessera_core.projects import services
from tessera_core.projects.models import (
    ApiKey,
    AuditEntry,
    Environment,
    Membership,
    Project,
    Role,
    UsageRecord,
)
from tessera_core.web.models import IdempotencyRecord


class NewProject(forms.Form):
    name = forms.CharField(max_length=100)


class NewRole(forms.Form):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=Role)


class NewMember(NewRole):
    user = NamedChoice(User.objects.order_by("username"))
    project = project_choice()
    field_order = ["user", "project"]


@admin.register(Project)
class ProjectAdmin(RecordAdmin):
    @action(
        "Add a project", "It gets a live and a test environment.", form=NewProject, on_records=False
    )
    def add(self, by: str, name: str) -> Project:
        return services.ensure_project(name, by=by)


@admin.register(Environment)
class EnvironmentAdmin(RecordAdmin):
    columns = ("project", "erasures")
    search_fields = ("project__name",)


@admin.register(Membership)
class MembershipAdmin(RecordAdmin):
    columns = ("user", "project", "role")
    search_fields = ("user__username", "project__name")

    def name_of(self, record: Any) -> str:
        return str(record)

    @action(
        "Add a member",
        "The role holds in both environments, in place of any that the user had in this project.",
        form=NewMember,
        on_records=False,
    )
    def add(self, by: str, user: User, project: Project, role: Role) -> None:
        services.grant_role(user, project=project, role=role, by=by)

    @action("Change the role", "It holds from the member's next request.", form=NewRole)
    def change_role(self, by: str, member: Membership, role: Role) -> None:
        services.grant_role(member.user, project=member.project, role=role, by=by)

    @action("Remove from the project", "The user remains, and so does all that they made.")
    def remove(self, by: str, member: Membership) -> None:
        services.remove_member(member.user, project=member.project, by=by)


@admin.register(ApiKey)
class ApiKeyAdmin(RecordAdmin):
    columns = ("role", "revoked", "created")
    hidden = ("id",)  # It holds the key's hash.
    address_field = "prefix"
    ordering = ("-created",)

    @action(
        "Revoke", "The key stops working at once, and for good.", when=lambda key: not key.revoked
    )
    def revoke(self, by: str, key: ApiKey) -> None:
        services.revoke_key(admin_of(key.environment, by), prefix=key.prefix)


@admin.register(AuditEntry)
class AuditEntryAdmin(RecordAdmin):
    columns = ("actor", "action", "subject", "project")
    id_fields = ("subject",)
    ordering = ("-pk",)


@admin.register(UsageRecord)
class UsageRecordAdmin(RecordAdmin):
    columns = ("metric", "quantity", "subject")
    id_fields = ("subject",)


@admin.register(Job)
class JobAdmin(RecordAdmin):
    columns = ("state", "subject_id", "handler", "attempts", "progress")
    id_fields = ("subject_id",)
    list_filter = ("subject_type",)
    ordering = ("-pk",)


@admin.register(Worker)
class WorkerAdmin(RecordAdmin):
    columns = ("seen_at",)
    ordering = ("-seen_at",)


@admin.register(IdempotencyRecord)
class IdempotencyRecordAdmin(RecordAdmin):
    # An answer may hold a signed upload address. A caller may have made its key of an entity's
    # id, which a guess could confirm against the plain fingerprint.
    hidden = ("answer", "key_fingerprint", "request_fingerprint")

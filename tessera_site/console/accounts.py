"""Users and their sign-ins, whose models belong to libraries."""

from collections.abc import Sequence
from typing import Any, ClassVar

from axes.models import AccessAttempt, AccessFailureLog, AccessLog
from axes.utils import reset
from django import forms
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import transaction

from tessera_core.console import RecordAdmin, action
from tessera_core.console.actions import project_choice
from tessera_core.projects import services
from tessera_site.console.core import NewRole

apps.get_app_config("auth").verbose_name = "Accounts"
apps.get_app_config("axes").verbose_name = "Sign-ins"


def _password(label: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, strip=False, widget=widget)


class NewPassword(forms.Form):
    password = _password("Password")
    again = _password("The same again")

    def clean(self) -> None:
        if self.cleaned_data.pop("again", None) != self.cleaned_data.get("password"):
            raise forms.ValidationError("The two passwords differ.")


class NewUser(NewPassword, NewRole):
    username = forms.CharField(
        label="Name", max_length=150, widget=forms.TextInput({"autocomplete": "username"})
    )
    project = project_choice()
    field_order = ["username", "password", "again", "project"]


@admin.register(User)
class UserAdmin(RecordAdmin):
    columns = ("is_active", "is_superuser", "last_login", "date_joined")
    # Tessera uses none of these.
    hidden = ("first_name", "last_name", "email", "is_staff", "groups", "user_permissions")
    ordering = ("username",)

    def name_of(self, record: Any) -> str:
        return str(record.username)

    @action("Add a user", "They start as a member of one project.", form=NewUser, on_records=False)
    def add(self, by: str, **fields: Any) -> User:
        return services.create_user(**fields, superuser=False, by=by)

    @action("Set a password", "The user is signed out everywhere.", form=NewPassword)
    def set_password(self, by: str, user: User, password: str) -> None:
        services.set_password(user, password=password, by=by)

    @action(
        "Deactivate",
        "The user can open no page until activated again. API keys belong to projects, and stay.",
        when=lambda user: user.is_active,
    )
    def deactivate(self, by: str, user: User) -> None:
        services.set_active(user, active=False, by=by)

    @action("Activate", "The user can sign in again.", when=lambda user: not user.is_active)
    def activate(self, by: str, user: User) -> None:
        services.set_active(user, active=True, by=by)

    @action(
        "Make a superuser",
        "A superuser is an admin of every project, and can open this console.",
        when=lambda user: not user.is_superuser,
    )
    def grant_superuser(self, by: str, user: User) -> None:
        services.set_superuser(user, superuser=True, by=by)

    @action(
        "Make an ordinary user",
        "The user keeps only the roles of their memberships.",
        when=lambda user: user.is_superuser,
    )
    def revoke_superuser(self, by: str, user: User) -> None:
        services.set_superuser(user, superuser=False, by=by)


@admin.register(AccessLog, AccessFailureLog)
class SignInAdmin(RecordAdmin):
    columns: ClassVar[Sequence[str]] = ("username", "ip_address", "attempt_time")
    # These repeat whatever the request held, and a one-time link's path is a secret.
    hidden = ("get_data", "post_data", "path_info", "http_accept", "session_hash")
    list_filter = ("attempt_time",)


@admin.register(AccessAttempt)
class FailedSignInAdmin(SignInAdmin):
    columns = (*SignInAdmin.columns, "failures_since_start")

    @action("Lift the lockout", "That name can try again from that address at once.")
    def lift(self, by: str, attempt: AccessAttempt) -> None:
        with transaction.atomic():
            reset(ip=attempt.ip_address, username=attempt.username)
            services.audit_server(by, "lockout.lifted", attempt.username or "")

from typing import Any

from django import forms
from django.contrib import admin

from tessera_core.console import RecordAdmin, action, admin_of
from tessera_core.console.actions import environment_choice
from tessera_core.projects.models import Environment
from tessera_core.purges.models import Purge
from tessera_core.purges.pages import preview_fields, preview_request
from tessera_core.purges.services import confirm_purge, request_purge


class NewPreview(forms.Form):
    environment = environment_choice()

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.fields |= preview_fields()


@admin.register(Purge)
class PurgeAdmin(RecordAdmin):
    columns = ("file_count", "size_bytes")
    hidden = ("keys",)
    has_page = True

    @action(
        "Preview a purge",
        "This shows which archived records would lose their stored files, and removes nothing.",
        form=NewPreview,
        on_records=False,
    )
    def preview(self, by: str, environment: Environment, **values: Any) -> Purge:
        return request_purge(admin_of(environment, by), **preview_request(values))

    @action(
        "Purge these files",
        "The stored files that the preview shows are removed. This cannot be undone.",
        when=lambda purge: purge.can_be_confirmed,
    )
    def confirm(self, by: str, purge: Purge) -> Purge:
        return confirm_purge(admin_of(purge.environment, by), purge.id)

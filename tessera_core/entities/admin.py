from typing import Any

from django import forms
from django.contrib import admin

from tessera_core.console import RecordAdmin, action, admin_of
from tessera_core.console.actions import environment_choice
from tessera_core.entities.models import Change, Deletion, KeyCheck, Part, Tombstone
from tessera_core.entities.services import MOST_IDS, delete_entities
from tessera_core.projects.models import Environment


class DeletionForm(forms.Form):
    environment = environment_choice()
    entity_type = forms.SlugField(max_length=64, help_text="Such as customer. Case matters.")
    entity_ids = forms.CharField(
        widget=forms.Textarea({"rows": 6, "spellcheck": "false"}),
        help_text=f"One on each line, and at most {MOST_IDS:,}.",
    )

    include_untyped = forms.BooleanField(
        required=False, help_text="Also cut matching rows of data that has no entity type."
    )
    validate_only = forms.BooleanField(
        required=False, help_text="Change nothing, and record what would be cut."
    )

    def clean_entity_ids(self) -> list[str]:
        ids = [line for line in self.cleaned_data["entity_ids"].split("\n") if line.strip()]
        if len(ids) > MOST_IDS:
            raise forms.ValidationError(f"That is {len(ids):,} ids. Delete them in batches.")
        return ids


@admin.register(Deletion)
class DeletionAdmin(RecordAdmin):
    columns = ("entity_type", "entity_count", "validate_only", "warning")
    hidden = ("likenesses",)

    @action(
        "Delete entities",
        "Their rows are cut from every stored file of the environment, and from later uploads. "
        "This cannot be undone, and no record keeps the ids.",
        form=DeletionForm,
        on_records=False,
    )
    def delete(self, by: str, environment: Environment, **request: Any) -> Deletion:
        return delete_entities(admin_of(environment, by), **request)


@admin.register(Part)
class PartAdmin(RecordAdmin):
    columns = ("deletion", "subject_id", "outcome", "rows_removed", "review_reason")
    id_fields = ("subject_id",)
    hidden = ("untyped", "similar")
    list_filter = ("review_reason",)


@admin.register(Tombstone)
class TombstoneAdmin(RecordAdmin):
    columns = ("entity_type",)
    hidden = ("digest",)

    def get_search_fields(self, request: object) -> list[str]:
        return []  # A search box would invite an entity's id, and put it in the address.


@admin.register(Change)
class ChangeAdmin(RecordAdmin):
    columns = ("subject_id", "deletion")
    hidden = ("digests",)
    id_fields = ("subject_id",)


@admin.register(KeyCheck)
class KeyCheckAdmin(RecordAdmin):
    hidden = ("digest",)

"""Noticing a deletion whose entity type is a slip, and which would therefore delete nobody."""

from collections.abc import Iterator

from django.apps import apps

from tessera_core.entities.models import UNKNOWN_TYPE, Deletion
from tessera_core.projects.models import ScopedRecord
from tessera_core.uploads.models import Upload

MOST_NAMED = 10


def warning_for(deletion: Deletion) -> str:
    """It is never refused: the entity's files may be yet to come."""
    in_use = set()
    for each in _types_in_use(deletion.environment_id):
        if each == deletion.entity_type:
            return ""
        in_use.add(each)
    others = sorted(in_use - {"", UNKNOWN_TYPE})
    if in_use and not others:
        return ""
    warning = f"Nothing in this environment has the entity type {deletion.entity_type!r}."
    if not others:
        return f"{warning} Check the environment, and that later files use this spelling."
    names = ", ".join(map(repr, others[:MOST_NAMED]))
    return f"{warning} Files of {names} were left alone. If you meant one of those, delete again."


def _types_in_use(environment_id: str) -> Iterator[str]:
    for model in apps.get_models():
        names = {field.name for field in model._meta.local_fields}
        if issubclass(model, ScopedRecord) and model is not Deletion and "entity_type" in names:
            records = model._default_manager.filter(environment=environment_id)
            yield from records.values_list("entity_type", flat=True).distinct()  # type: ignore[misc]
    if Upload.objects.filter(environment=environment_id).exclude(storage_key="").exists():
        yield ""  # Of no type yet.

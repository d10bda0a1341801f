"""Which stored files the database still points at."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from django.apps import apps
from django.db import models

_KEYS_PER_QUERY = 500


class StorageKey(models.CharField):
    """The key of a stored file. Any file that no such field names is garbage."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"max_length": 255, "db_index": True, **options})


def unreferenced(keys: Collection[str]) -> set[str]:
    left, rest = set(keys), iter(keys)
    while batch := list(islice(rest, _KEYS_PER_QUERY)):
        for model in apps.get_models():
            for field in model._meta.local_fields:
                if isinstance(field, StorageKey):
                    named = model._default_manager.filter(**{f"{field.name}__in": batch})
                    left.difference_update(named.values_list(field.name, flat=True))
    return left

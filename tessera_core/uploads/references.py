"""Which stored files the database still points at."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from django.apps import apps
from django.db import models

_KEYS_PER_QUERY = 500


class StorageKey(models.CharField):
    """The key of a stored file. Any file that no such field names is garbage.

    `owner` leads to the record that it is purged with, which empties the field.
    """

    def __init__(self, *args: Any, owner: str = "pk", **options: Any) -> None:
        self.owner = owner
        super().__init__(*args, **{"max_length": 255, "db_index": True, **options})


class NamedFile(NamedTuple):
    key: str
    record_id: str


def named_files(prefix: str = "") -> Iterator[NamedFile]:
    for records, name, owner in _storage_keys():
        named = records.filter(**{f"{name}__startswith": prefix}).exclude(**{name: ""})
        yield from (NamedFile(key, str(pk)) for key, pk in named.values_list(name, owner))


def unreferenced(keys: Collection[str]) -> set[str]:
    left, rest = set(keys), iter(keys)
    while batch := list(islice(rest, _KEYS_PER_QUERY)):
        for records, name, _ in _storage_keys():
            named = records.filter(**{f"{name}__in": batch})
            left.difference_update(named.values_list(name, flat=True))
    return left


def forget_files(record_ids: Collection[str]) -> None:
    """Call it in a transaction. Their files are garbage once that has committed."""
    rest = iter(record_ids)
    while batch := list(islice(rest, _KEYS_PER_QUERY)):
        for records, name, owner in _storage_keys():
            records.filter(**{f"{owner}__in": batch}).update(**{name: ""})


def _storage_keys() -> Iterator[tuple[models.Manager[Any], str, str]]:
    for model in apps.get_models():
        for field in model._meta.local_fields:
            if isinstance(field, StorageKey):
                yield model._default_manager, field.name, field.owner

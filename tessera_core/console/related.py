"""The records that point at one, by a foreign key or by holding its id."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.db.models import Model
from django.utils.text import capfirst

from tessera_core.console.values import page_url


@dataclass(frozen=True)
class Related:
    title: str
    count: int
    url: str


def related_to(record: Model, address: Any) -> list[Related]:
    found, pointers = [], list(_pointers(record, address))
    ways = Counter(model for model, _, _ in pointers)
    for model, field, value in pointers:
        if count := model._default_manager.filter(**{field: value}).count():
            title = capfirst(model._meta.verbose_name_plural)
            url = f"{page_url(model, 'changelist')}?{urlencode({field: value})}"
            way = f" (by {field.replace('_', ' ')})" if ways[model] > 1 else ""
            found.append(Related(title + way, count, url))
    return sorted(found, key=lambda each: each.title)


def _pointers(record: Model, address: Any) -> Iterator[tuple[Any, str, Any]]:
    for model, owner in admin.site._registry.items():
        for field in (*model._meta.concrete_fields, *model._meta.many_to_many):
            target: Any = field.related_model
            if target and isinstance(record, target) and not field.auto_created:
                yield model, field.name, record.pk
        if isinstance(address, str):
            yield from ((model, name, address) for name in getattr(owner, "id_fields", ()))

"""How a field's value is shown. Any record's id becomes a link, without a query."""

import json
import re
from datetime import datetime
from functools import cache
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from tessera_core.projects.models import Environment, Project

NOTHING = "–"
MOST_CHARACTERS = 20_000
MOST_LINKS = 50
# Records that are known by name rather than by id, and what a list must join to name them.
JOINS_TO_NAME: dict[Any, str] = {Environment: "__project", Project: "", User: ""}

_ID = re.compile(r"\b([a-z]+)_[0-9a-z]{26}\b")


def page_url(model: type[models.Model], page: str, *arguments: Any) -> str:
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}"
    return reverse(name, args=arguments)


def url_of(model: type[models.Model], address: Any) -> str:
    """A score file's id leads to the comparator or the model that it is."""
    kind = _kinds().get(str(address).partition("_")[0], model)
    return page_url(kind if issubclass(kind, model) else model, "change", address)


def link(model: type[models.Model], address: Any, text: Any) -> SafeString:
    if not admin.site.is_registered(model):
        return escape(text)
    return format_html('<a href="{}">{}</a>', url_of(model, address), text)


def name_of(record: models.Model) -> str:
    if isinstance(record, Environment):
        return f"{record.project.name} / {record.name}"
    return record.name if isinstance(record, Project) else str(record)


def shown(record: models.Model, field: Any) -> str:
    if field.many_to_many:
        ids = getattr(record, field.name).order_by("pk").values_list("pk", flat=True)
        return _links(field.related_model, list(ids[: MOST_LINKS + 1]))
    value = getattr(record, field.attname)
    if value is None or value == "":
        return NOTHING
    if field.is_relation:
        is_named = field.related_model in JOINS_TO_NAME
        text = name_of(getattr(record, field.name)) if is_named else _short(value)
        return link(field.related_model, value, text)
    if field.choices:
        return format_html('<span class="state state-{}">{}</span>', value, _words(value))
    if isinstance(field, models.JSONField):
        return _block(json.dumps(value, indent=2, ensure_ascii=False))
    return _block(value) if isinstance(field, models.TextField) else _plain(value)


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return format_html("<time>{}</time>", f"{value:%Y-%m-%d %H:%M:%S}")
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"
    return _with_links(str(value))


def _words(value: Any) -> str:
    return str(value).replace("_", " ")


def _short(address: Any) -> str:
    return f"no. {address}" if isinstance(address, int) else str(address)


def _block(text: str) -> str:
    rest = len(text) - MOST_CHARACTERS
    note = f"\n… and {rest:,} more characters" if rest > 0 else ""
    return format_html("<pre>{}{}</pre>", _with_links(text[:MOST_CHARACTERS]), note)


def _links(model: type[models.Model], ids: list[Any]) -> str:
    items = [(link(model, each, _short(each)),) for each in ids[:MOST_LINKS]]
    more = [("and more",)] if len(ids) > MOST_LINKS else []
    return format_html_join(", ", "{}", [*items, *more]) or NOTHING


def _with_links(text: str) -> SafeString:
    def linked(found: re.Match[str]) -> str:
        kind = _kinds().get(found[1])
        return link(kind, found[0], found[0]) if kind else found[0]

    return mark_safe(_ID.sub(linked, escape(text)))


@cache
def _kinds() -> dict[str, type[models.Model]]:
    registered: Any = admin.site._registry
    return {model.id_prefix: model for model in registered if hasattr(model, "id_prefix")}

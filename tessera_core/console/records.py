"""The admin of one model: a list, a read-only page for each record, and its actions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst

from tessera_core.console import values
from tessera_core.console.actions import ActingAdmin, AdminAction, action, admin_of
from tessera_core.pages.routes import record_url
from tessera_core.projects import archiving
from tessera_core.projects.archivable import Archivable
from tessera_core.projects.models import Project

# By name, so that a secret in a field added later is hidden without anyone remembering to.
_SECRET = re.compile("password|secret|token|hashed|encrypted")


class LightList(ChangeList):
    """Leaves in the database every document that is not a column, such as a report."""

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> Any:
        owner: Any = self.model_admin
        documents = [
            field.name
            for field in self.opts.concrete_fields
            if isinstance(field, models.TextField | models.JSONField | models.BinaryField)
            and field.name not in owner.columns
        ]
        return super().get_queryset(request, exclude_parameters).defer(*documents)


def project_filter(path: str) -> type[admin.SimpleListFilter]:
    class ByProject(admin.SimpleListFilter):
        title = "project"
        parameter_name = "in_project"

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return list(Project.objects.order_by("name").values_list("id", "name"))

        def queryset(self, request: HttpRequest, queryset: Any) -> Any:
            return queryset.filter(**{path: self.value()}) if self.value() else queryset

    return ByProject


class ByText(admin.AllValuesFieldListFilter):
    def choices(self, changelist: Any) -> Any:
        for choice in super().choices(changelist):
            yield choice | {"display": choice["display"] or "None"}


class ByEnvironment(admin.ChoicesFieldListFilter):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.title = "environment"


class RecordAdmin(ActingAdmin):
    # Fields to list, beside the id, name, status, environment and time that it has anyway.
    columns: ClassVar[Sequence[str]] = ()
    # Fields that are never shown, searched or filtered on.
    hidden: ClassVar[Sequence[str]] = ()
    # Text fields that hold another record's id. That record's page links back here.
    id_fields: ClassVar[Sequence[str]] = ()
    # The path to the environment, for a model that has it through another.
    environment_path: ClassVar[str] = "environment"
    # Whether to link to where the site's own pages show it.
    has_page: ClassVar[bool] = False

    list_display_links = None
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "admin/records.html"

    def __init__(self, model: type[models.Model], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        # Django only adds an s. Saying so in the model would cost a migration.
        plural = re.sub("(?<=[^aeiou])ys$", "ies", str(self.opts.verbose_name_plural))
        self.opts.verbose_name_plural = re.sub("ess$", "es", plural)

    @action(
        "Archive",
        "It leaves the site's lists and choices, and still opens by its id.",
        when=lambda record: not record.archived_at,
    )
    def archive(self, by: str, record: Archivable) -> None:
        archiving.archive(admin_of(record.environment, by), [record.id])

    @action(
        "Bring back",
        "It returns to the site's lists and choices. Purged files do not come back.",
        when=lambda record: bool(record.archived_at),
    )
    def unarchive(self, by: str, record: Archivable) -> None:
        archiving.unarchive(admin_of(record.environment, by), [record.id])

    @cached_property
    def own_actions(self) -> dict[str, AdminAction]:
        left_out = () if issubclass(self.model, Archivable) else ("archive", "unarchive")
        return {name: each for name, each in super().own_actions.items() if name not in left_out}

    @cached_property
    def shown_fields(self) -> dict[str, Any]:
        return {
            field.name: field
            for field in (*self.opts.concrete_fields, *self.opts.many_to_many)
            if not (self._is_hidden(field.name) or (field.auto_created and field.is_relation))
        }

    def _is_hidden(self, name: str) -> bool:
        return name in self.hidden or bool(_SECRET.search(name))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        start, guarded = f"{self.opts.app_label}_{self.opts.model_name}", self.admin_site.admin_view
        return [
            path("", guarded(self.changelist_view), name=f"{start}_changelist"),
            path("do/<slug:name>/", guarded(self.action_view), name=f"{start}_action"),
            path("<path:object_id>/change/", guarded(self.record_view), name=f"{start}_change"),
        ]

    # The list

    @cached_property
    def _listed(self) -> list[Any]:
        names = dict.fromkeys(["name", "status", *self.columns, "environment", "created_at"])
        names.pop(self.address_field, None)
        fields = (
            self.shown_fields[n] for n in names if n in self.columns or n in self.shown_fields
        )
        return [field for field in fields if not field.primary_key]

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[LightList]:
        return LightList

    def get_list_display(self, request: HttpRequest) -> Any:
        key = self.opts.pk if self.address_field == "pk" else self.shown_fields[self.address_field]
        title = "id" if key.auto_created else key.verbose_name

        @admin.display(description=title, ordering=self.address_field)
        def record(record: models.Model) -> str:
            address = getattr(record, self.address_field)
            return values.link(self.model, address, self.name_of(record))

        return [record, *map(_column, self._listed)]

    def get_list_select_related(self, request: HttpRequest) -> list[str]:
        joins = values.JOINS_TO_NAME
        return [f.name + joins[f.related_model] for f in self._listed if f.related_model in joins]

    def get_ordering(self, request: HttpRequest) -> Any:
        return self.ordering or ["-created_at" if "created_at" in self.shown_fields else "-pk"]

    def get_search_fields(self, request: HttpRequest) -> Any:
        def is_text(field: Any) -> bool:
            return isinstance(field, models.CharField) and not field.choices

        fields = [field for field in self.shown_fields.values() if not field.many_to_many]
        return [
            *(field.name for field in fields if is_text(field)),
            *(f"{f.name}__pk__exact" for f in fields if f.is_relation and is_text(_key_of(f))),
            *self.search_fields,
        ]

    def get_list_filter(self, request: HttpRequest) -> Any:
        fields, scope = self.shown_fields, self.environment_path
        filters: list[Any] = [
            name
            for name, field in fields.items()
            if field.choices or isinstance(field, models.BooleanField)
        ]
        if "project" in fields:
            filters.append(project_filter("project"))
        elif scope.partition("__")[0] in fields:
            filters += [project_filter(f"{scope}__project"), (f"{scope}__name", ByEnvironment)]
        filters += [
            (each, ByText) if isinstance(fields.get(str(each)), models.CharField) else each
            for each in self.list_filter
        ]
        if "archived_at" in fields:
            filters.append(("archived_at", admin.EmptyFieldListFilter))
        return [*filters, *(["created_at"] if "created_at" in fields else [])]

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Filtering on a hidden field would spell it out, a character at a time."""
        parts = lookup.split("__")
        if any(map(self._is_hidden, parts)) or (parts[0] == "pk" and self._is_hidden("id")):
            return False
        return lookup in self.shown_fields or super().lookup_allowed(lookup, value, request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {
            "title": capfirst(self.opts.verbose_name_plural),
            "buttons": self._buttons([a for a in self.own_actions.values() if not a.on_records]),
        }
        return super().changelist_view(request, context)

    # One record

    def record_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        [record] = self._records(request, [object_id])
        address = getattr(record, self.address_field)
        offered = [a for a in self.own_actions.values() if a.on_records and a.when(record)]
        return self._page(
            request,
            "admin/record.html",
            title=f"{capfirst(self.opts.verbose_name)} {self.name_of(record)}",
            address=address,
            facts=[
                (capfirst(field.verbose_name), values.shown(record, field))
                for field in sorted(self.shown_fields.values(), key=self._place_on_page)
                if field.is_relation or not field.primary_key
            ],
            related=_related_to(record, address),
            buttons=self._buttons(offered),
            page_on_site=record_url(record.id) if self.has_page else None,
        )

    def _place_on_page(self, field: Any) -> tuple[bool, bool]:
        is_long = isinstance(field, models.JSONField | models.TextField)
        return field not in self._listed, is_long and field.name != "failure"


def _column(field: Any) -> Any:
    @admin.display(description=field.verbose_name, ordering=field.attname)
    def column(record: models.Model) -> str:
        return values.shown(record, field)

    column.__name__ = field.name
    return column


def _key_of(relation: Any) -> Any:
    key = relation.target_field
    return _key_of(key) if key.is_relation else key


@dataclass(frozen=True)
class Related:
    title: str
    count: int
    url: str


def _related_to(record: models.Model, address: Any) -> list[Related]:
    """The records that point at this one, by a foreign key or by holding its id."""
    found, pointers = [], list(_pointers(record, address))
    ways = Counter(model for model, _, _ in pointers)
    for model, field, value in pointers:
        if count := model._default_manager.filter(**{field: value}).count():
            title = capfirst(model._meta.verbose_name_plural)
            url = f"{values.page_url(model, 'changelist')}?{urlencode({field: value})}"
            way = f" (by {field.replace('_', ' ')})" if ways[model] > 1 else ""
            found.append(Related(title + way, count, url))
    return sorted(found, key=lambda each: each.title)


def _pointers(record: models.Model, address: Any) -> Iterator[tuple[Any, str, Any]]:
    for model, owner in admin.site._registry.items():
        for field in (*model._meta.concrete_fields, *model._meta.many_to_many):
            target: Any = field.related_model
            if target and isinstance(record, target) and not field.auto_created:
                yield model, field.name, record.pk
        if isinstance(address, str):
            yield from ((model, name, address) for name in getattr(owner, "id_fields", ()))

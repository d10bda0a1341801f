"""A list's query and its filters."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db import models
from django.http import HttpRequest

from tessera_core.projects.models import Project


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

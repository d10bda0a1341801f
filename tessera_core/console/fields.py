"""Form fields that choose a project or an environment by its name."""

from typing import Any

from django import forms

from tessera_core.console.values import name_of
from tessera_core.projects.models import Environment, Project


class NamedChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Any) -> str:
        return name_of(obj)


def project_choice() -> NamedChoice:
    return NamedChoice(Project.objects.order_by("name"))


def environment_choice() -> NamedChoice:
    return NamedChoice(
        Environment.objects.select_related("project").order_by("project__name", "name")
    )

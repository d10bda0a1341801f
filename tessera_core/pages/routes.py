"""Addresses of pages. A list's names its environment, so two tabs can never confuse theirs."""

from collections.abc import Mapping

from django.urls import URLPattern, path, register_converter, reverse
from django.views import View

from tessera_core.projects.models import Environment


class ScopeConverter:
    regex = "proj_[0-9a-z]{26}/(?:live|test)"

    def to_python(self, value: str) -> str:
        return value

    def to_url(self, value: Environment | str) -> str:
        return scope_of(value) if isinstance(value, Environment) else value


class RecordIdConverter:
    regex = "[a-z]+_[0-9a-z]{26}"

    def to_python(self, value: str) -> str:
        return value

    def to_url(self, value: str) -> str:
        return value


register_converter(ScopeConverter, "scope")
register_converter(RecordIdConverter, "record")


def scope_of(environment: Environment) -> str:
    return f"{environment.project_id}/{environment.name}"


def record_url(record_id: str) -> str:
    """A record's page, which is named by the prefix of its id."""
    return reverse(record_id.partition("_")[0], args=[record_id])


def scoped(name: str, page: type[View]) -> URLPattern:
    """A page of one environment. `comparators/new` is named `comparators-new`."""
    return path(f"<scope:scope>/{name}", page.as_view(), name=name.replace("/", "-"))


def of_record(
    folder: str, prefix: str, page: type[View], more: Mapping[str, type[View]] | None = None
) -> list[URLPattern]:
    """A record's page, named `prefix`, and those below it, named `prefix-step`."""
    return [
        path(f"{folder}/<record:id>", page.as_view(), name=prefix),
        *(
            below(folder, step, each, name=f"{prefix}-{step}")
            for step, each in (more or {}).items()
        ),
    ]


def below(folder: str, step: str, page: type[View], *, name: str) -> URLPattern:
    """A page about a record whose own page, if it has one, is another app's."""
    return path(f"{folder}/<record:id>/{step}", page.as_view(), name=name)

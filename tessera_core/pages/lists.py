"""Lists with search, filters and paging, in a fixed number of queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from django.core.paginator import Page as Sheet
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet

from tessera_core.pages.base import TITLES, Page
from tessera_core.projects.archivable import Archivable, listed
from tessera_core.projects.models import Role

PAGE_SIZE = 25
MOST_WORDS = 8


@dataclass(frozen=True)
class Filter:
    """A drop-down above a list. Each choice is a name and what it keeps."""

    name: str
    choices: Mapping[str, Q]

    @classmethod
    def by(cls, field: str, values: Sequence[str]) -> "Filter":
        return cls(field, {value: Q(**{field: value}) for value in values})


class ListPage(Page):
    about: ClassVar[str]
    # Fields that a search looks in. One step across a foreign key is allowed.
    searched: ClassVar[Sequence[str]] = ("name", "id")
    filters: ClassVar[Sequence[Filter]] = ()
    # What the button that adds a record says. It leads to the page named `<section>-new`.
    add: ClassVar[str] = ""
    role_to_add: ClassVar[Role] = Role.ANALYST

    @property
    def title(self) -> str:
        return TITLES[self.section]

    def records(self) -> QuerySet[Any]:
        return self.actor.visible(self.queryset)

    def context(self) -> dict[str, Any]:
        query = self.request.GET
        words = query.get("q", "").strip().split(maxsplit=MOST_WORDS - 1)  # The rest is a phrase.
        chosen = [each.choices.get(query.get(each.name, "")) for each in self.filters]
        conditions = [*map(self.holding, words), *filter(None, chosen)]
        archived = query.get("archived", "false")
        records = listed(self.records(), archived).filter(*conditions)
        return {
            "sheet": sheet_of(records, query.get("page")),
            "can_be_archived": issubclass(records.model, Archivable),
            "archived": archived,
            "filters": [(each, query.get(each.name)) for each in self.filters],
            "can_add": self.add and self.actor.has(self.role_to_add),
            "is_narrowed": bool(conditions) or archived == "true",
        }

    def holding(self, word: str) -> Q:
        found = Q()
        for field in self.searched:
            link, _, far_field = field.rpartition("__")
            if link:
                # Not a join, which would read through every wide row to reach its key.
                far = self.queryset.model._meta.get_field(link).related_model
                matches = far._default_manager.filter(**{f"{far_field}__icontains": word})
                found |= Q(**{f"{link}__in": self.actor.visible(matches)})
            else:
                found |= Q(**{f"{field}__icontains": word})
        return found


def sheet_of(records: QuerySet[Any], number: str | None) -> Sheet[Any]:
    """One page of the records, newest first."""
    newest_first = records.order_by("-created_at", "-pk")
    # Keys first, so that rows which are skipped are never joined or read.
    sheet = Paginator(newest_first.values_list("pk", flat=True), PAGE_SIZE).get_page(number)
    sheet.object_list = list(newest_first.filter(pk__in=list(sheet)))
    return sheet

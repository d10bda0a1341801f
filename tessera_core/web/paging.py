from typing import Any

from django.db.models import Q, QuerySet
from rest_framework import serializers

from tessera_core.errors import InvalidArgument
from tessera_core.projects.access import Scoped
from tessera_core.projects.archivable import listed
from tessera_core.web.fields import Text
from tessera_core.web.serializers import Shape

PAGE_SIZE = 50


class PageQuery(Shape):
    page_size = serializers.IntegerField(min_value=1, max_value=200, default=PAGE_SIZE)
    page_token = Text(required=False, allow_blank=True, help_text="From the page before.")
    archived = serializers.ChoiceField(
        ["false", "true", "all"],
        required=False,
        help_text="Default: false.",
    )


def page_of(
    records: QuerySet[Scoped],
    *,
    page_size: int = PAGE_SIZE,
    page_token: str = "",
    archived: str = "false",
    **filters: Any,
) -> tuple[list[Scoped], str | None]:
    """One page, newest first, and the next page's token. New records never shift a page."""
    if page_token:
        after = records.filter(id=page_token).values_list("created_at", flat=True).first()
        if after is None:
            raise InvalidArgument("invalid_page_token", "This token did not come from this list.")
        records = records.filter(Q(created_at__lt=after) | Q(created_at=after, id__lt=page_token))
    records = listed(records, archived)
    found = list(records.filter(**filters).order_by("-created_at", "-id")[: page_size + 1])
    page = found[:page_size]
    return page, page[-1].id if len(found) > page_size else None

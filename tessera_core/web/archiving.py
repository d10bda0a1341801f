"""Archiving through the API: one record under its collection, or many of any kind."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from tessera_core.projects import archiving
from tessera_core.projects.models import Role
from tessera_core.web.fields import Distinct, Text, Whole
from tessera_core.web.openapi import REFUSED
from tessera_core.web.serializers import Shape
from tessera_core.web.viewsets import Collection, answer_once, validated, writes

MOST_IDS = 10_000
MOST_DAYS = 36_500

_Handler = Callable[..., Response]


def record_ids(**options: Any) -> Distinct:
    return Distinct(child=Text(max_length=32), min_length=1, max_length=MOST_IDS, **options)


def days(help_text: str) -> Whole:
    return Whole(min_value=0, max_value=MOST_DAYS, required=False, help_text=help_text)


class Archiving(Shape):
    with_inputs = serializers.BooleanField(default=False, help_text="Also what it was made from.")


class UnarchivingMany(Archiving):
    record_ids = record_ids()


class ArchivingMany(Archiving):
    record_ids = record_ids(required=False)
    older_than_days = days("In place of ids: every record this old that no newer one needs.")


class ChangedRecords(Shape):
    record_ids = serializers.ListField(child=Text(), help_text="Those that this request changed.")


class ArchivableCollection(Collection):
    @action(["POST"], detail=True, url_path=":archive")
    @writes(Archiving, 200)
    def archive(self, id: str, **body: Any) -> Any:
        """Take it out of lists and choices. It still opens by its id."""
        record = self.actor.get(self.records(), id)
        archiving.archive(self.actor, [id], **body)
        return record

    @action(["POST"], detail=True, url_path=":unarchive")
    @writes(Archiving, 200)
    def unarchive(self, id: str, **body: Any) -> Any:
        """Bring it back to lists and choices."""
        record = self.actor.get(self.records(), id)
        archiving.unarchive(self.actor, [id], **body)
        return record


def _described(name: str, body: type[Shape]) -> Callable[[_Handler], _Handler]:
    answers: dict[Any, Any] = {200: ChangedRecords, **REFUSED}
    return extend_schema(f"records_{name}", tags=["records"], request=body, responses=answers)


class Records(ViewSet):
    @_described("archive", ArchivingMany)
    @action(["POST"], detail=False, url_path=":archive")
    def archive(self, request: Request) -> Response:
        """Archive records of any kinds: all of them, or none."""
        return _changed(archiving.archive, ArchivingMany, request)

    @_described("unarchive", UnarchivingMany)
    @action(["POST"], detail=False, url_path=":unarchive")
    def unarchive(self, request: Request) -> Response:
        """Bring back records of any kinds: all of them, or none."""
        return _changed(archiving.unarchive, UnarchivingMany, request)


def _changed(service: Any, body: type[Shape], request: Any) -> Response:
    request.auth.require(Role.ANALYST)
    validated(Shape, request.query_params.dict())
    fields = validated(body, request.data)
    answer, headers = answer_once(
        request, fields, lambda: {"record_ids": service(request.auth, **fields)}
    )
    return Response(answer, headers=headers)

"""Archiving through the API: one record under its collection, or many of any kind."""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict, Unpack

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from tessera_core.declarations import Days, Field, Switch
from tessera_core.projects import archiving
from tessera_core.projects.models import Role
from tessera_core.web.fields import Text
from tessera_core.web.openapi import REFUSED
from tessera_core.web.serializers import Shape, shape_of, validated
from tessera_core.web.viewsets import Collection, answer_once, writes

_Handler = Callable[..., Response]


RecordIds = Annotated[list[Annotated[str, Field(most=32)]], Field(least=1, most=10_000)]


class Archiving(TypedDict, total=False):
    with_inputs: Annotated[Switch, Field("Also what it was made from.")]


class UnarchivingMany(Archiving):
    record_ids: RecordIds


class ArchivingMany(Archiving, total=False):
    record_ids: RecordIds
    older_than_days: Annotated[
        Days, Field("In place of ids: every record this old that no newer one needs.")
    ]


class ChangedRecords(Shape):
    record_ids = serializers.ListField(child=Text(), help_text="Those that this request changed.")


class ArchivableCollection(Collection):
    @action(["POST"], detail=True, url_path=":archive")
    @writes(200)
    def archive(self, id: str, **body: Unpack[Archiving]) -> Any:
        """Take it out of lists and choices. It still opens by its id."""
        record = self.actor.get(self.records(), id)
        archiving.archive(self.actor, [id], **body)
        return record

    @action(["POST"], detail=True, url_path=":unarchive")
    @writes(200)
    def unarchive(self, id: str, **body: Unpack[Archiving]) -> Any:
        """Bring it back to lists and choices."""
        record = self.actor.get(self.records(), id)
        archiving.unarchive(self.actor, [id], **body)
        return record


def _described(name: str, body: type) -> Callable[[_Handler], _Handler]:
    answers: dict[Any, Any] = {200: ChangedRecords, **REFUSED}
    request = shape_of(body)
    return extend_schema(f"records_{name}", tags=["records"], request=request, responses=answers)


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


def _changed(service: Any, body: type, request: Any) -> Response:
    request.auth.require(Role.ANALYST)
    validated(Shape, request.query_params.dict())
    fields = validated(body, request.data)
    answer, headers = answer_once(
        request, fields, lambda: {"record_ids": service(request.auth, **fields)}
    )
    return Response(answer, headers=headers)

"""Serves a report as a file."""

from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from tessera_core.web.openapi import REFUSED
from tessera_core.web.serializers import Shape
from tessera_core.web.viewsets import Collection, validated


def export_route(exports: Mapping[str, Any]) -> Callable[..., FileResponse]:
    """The `export` action of a collection. `exports` are by format."""

    class ExportQuery(Shape):
        format = serializers.ChoiceField(list(exports), default="json")

    def export(view: Collection, request: Request, id: str) -> FileResponse:
        """The report as a file. The HTML is one page that needs nothing else."""
        chosen = validated(ExportQuery, request.query_params.dict())["format"]
        return FileResponse(
            BytesIO(exports[chosen].of(view.actor.get(view.records(), id))),
            as_attachment=True,
            filename=f"{id}.{chosen}",
            content_type=exports[chosen].media_type,
        )

    vars(export).update(query=ExportQuery)
    files = {(200, each.media_type): OpenApiTypes.BINARY for each in exports.values()}
    described = extend_schema(responses=files | REFUSED)
    return described(action(["GET"], detail=True, url_path="/export")(export))

"""Describes collections in the OpenAPI schema, from the same shapes that serve them."""

from functools import cache
from typing import Any

from drf_spectacular.extensions import (
    OpenApiAuthenticationExtension,
    OpenApiSerializerFieldExtension,
)
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, inline_serializer
from rest_framework import serializers

from tessera_core.web import idempotency
from tessera_core.web.authentication import BearerKey
from tessera_core.web.fields import AnyOf
from tessera_core.web.serializers import MEDIA_TYPES, Shape

_DETAIL = inline_serializer(
    "ErrorDetail",
    {
        "reason": serializers.CharField(),
        "field": serializers.CharField(required=False),
        "message": serializers.CharField(required=False),
    },
    many=True,
)
_ERROR = inline_serializer(
    "Error",
    {"code": serializers.CharField(), "message": serializers.CharField(), "details": _DETAIL},
)
_ENVELOPE = inline_serializer("ErrorEnvelope", {"error": _ERROR})
REFUSED = {
    "4XX": OpenApiResponse(_ENVELOPE, "Refused, and nothing was changed."),
    "503": OpenApiResponse(_ENVELOPE, "The database or the store is out. Send it again later."),
}

_IDEMPOTENCY_KEY = OpenApiParameter(
    idempotency.HEADER,
    location="header",
    description="A repeat with the same key, within a day, gets the first answer again.",
)


class BearerKeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerKey
    name = "ApiKey"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class AnyOfSchema(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = AnyOf

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        members = {
            key: auto_schema._map_serializer_field(member, direction)
            for key, member in self.target.members.items()
        }
        if not self.target.tag:
            return {"anyOf": list(members.values())}
        mapping = {word: schema["$ref"] for word, schema in members.items()}
        discriminator = {"propertyName": self.target.tag, "mapping": mapping}
        return {"oneOf": list(members.values()), "discriminator": discriminator}


class CollectionSchema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation: Any = super().get_operation(*args, **kwargs)
        for response in operation["responses"].values() if operation else ():
            content = response.get("content", {}).get("application/json", {})
            # A client parses JSON whether or not it comes as a file.
            if content.get("schema", {}).get("format") == "binary":
                content["schema"] = {"type": "object"}
        return operation

    def get_operation_id(self) -> str:
        return f"{self._collection.basename}_{self._collection.action}"

    def get_tags(self) -> list[str]:
        return [self._collection.basename]

    def get_override_parameters(self) -> list[Any]:
        if self._collection.action == "list":
            return [self._collection.list_query]
        if hasattr(self._handler, "query"):
            return [self._handler.query]
        return [_IDEMPOTENCY_KEY] if self.method == "POST" else []

    def get_request_serializer(self) -> Any:
        return getattr(self._handler, "body", None)

    def get_response_serializers(self) -> Any:
        view, handler = self._collection, self._handler
        if hasattr(handler, "query"):
            return {(200, kind): OpenApiTypes.BINARY for kind in MEDIA_TYPES.values()} | REFUSED
        answers = {"list": _page_of(view.shape), "retrieve": view.detail_shape}
        answer = answers.get(view.action) or (getattr(handler, "answers_as", None) or view).shape
        return dict.fromkeys(getattr(handler, "statuses", [200]), answer) | REFUSED

    def _is_list_view(self, serializer: Any = None) -> bool:
        return False  # A list is an object here, not an array.

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)  # type: ignore[no-untyped-call]
        if direction == "request":
            schema["additionalProperties"] = False
        return schema

    @property
    def _collection(self) -> Any:
        return self.view

    @property
    def _handler(self) -> Any:
        return getattr(self.view, self._collection.action)


@cache
def _page_of(shape: type[Shape]) -> Any:
    return inline_serializer(
        f"{shape.__name__.removesuffix('Serializer')}Page",
        {"items": shape(many=True), "next_page_token": serializers.CharField(allow_null=True)},
    )

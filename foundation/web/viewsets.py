"""Collections that show a caller only their own environment."""

import hashlib
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ClassVar, cast

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import DynamicRoute, Route, SimpleRouter
from rest_framework.viewsets import ViewSet

from foundation.jobs.queue import expire_overdue
from foundation.projects.access import Actor
from foundation.projects.models import Role, ScopedRecord
from foundation.web import idempotency
from foundation.web.openapi import CollectionSchema
from foundation.web.paging import PageQuery, page_of
from foundation.web.serializers import Shape


class Collection(ViewSet):
    queryset: QuerySet[Any]
    shape: ClassVar[type[Shape]]
    detail_shape: ClassVar[type[Shape] | None] = None  # If reading one gives more than a list does.
    list_query: ClassVar[type[PageQuery]] = PageQuery
    schema = CollectionSchema()
    lookup_field = "id"
    lookup_value_regex = "[0-9a-z_]+"

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # With no worker alive, a reader is the only one left to notice a deadline.
        expire_overdue()

    def records(self) -> QuerySet[Any]:
        return self.queryset.select_related("environment")

    def annotate(self, records: Sequence[Any]) -> None:
        """A place to fetch, for a whole page at once, what the shape needs beyond the row."""

    def list(self, request: Request) -> Response:
        query = validated(self.list_query, request.query_params.dict())
        page, token = page_of(self.actor.visible(self.records()), **query)
        self.annotate(page)
        return Response({"items": self.shape(page, many=True).data, "next_page_token": token})

    def retrieve(self, request: Request, id: str) -> Response:
        return Response(self.show(id, self.detail_shape or self.shape))

    def show(self, record_id: str, shape: type[Shape]) -> dict[str, Any]:
        record = self.actor.get(self.records(), record_id)
        self.annotate([record])
        return shape(record, context={"request": self.request}).data


def validated(shape: type[Shape], data: Any) -> dict[str, Any]:
    serializer = shape(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def writes(
    body: type[Shape], status: int
) -> Callable[[Callable[..., ScopedRecord]], Callable[..., Response]]:
    """Makes a POST handler of a method that takes the body's fields and returns a record."""

    def decorate(method: Callable[..., ScopedRecord]) -> Callable[..., Response]:
        @wraps(method)
        def handle(view: Collection, request: Request, **path: str) -> Response:
            view.actor.require(Role.ANALYST)
            fields = validated(body, request.data)

            @transaction.atomic
            def act() -> dict[str, Any]:
                return view.show(method(view, **path, **fields).id, view.shape)

            key = request.headers.get(idempotency.HEADER)
            if key is None:
                return Response(act(), status)
            asked = msgspec.json.encode([request.path, fields], order="sorted")
            answer, replayed = idempotency.once(
                act,
                environment=view.actor.environment,
                key=key,
                request_fingerprint=hashlib.sha256(asked).hexdigest(),
            )
            return Response(answer, status, headers={"Idempotent-Replayed": str(replayed).lower()})

        vars(handle).update(body=body, status=status)  # For the OpenAPI schema.
        return handle

    return decorate


class Router(SimpleRouter):
    """No trailing slash, and an action's path follows directly, as in `/uploads/{id}:complete`."""

    routes = [
        Route("^{prefix}$", {"get": "list", "post": "create"}, "{basename}-list", False, {}),
        DynamicRoute("^{prefix}{url_path}$", "{basename}-{url_name}", False, {}),
        Route("^{prefix}/{lookup}$", {"get": "retrieve"}, "{basename}-detail", True, {}),
        DynamicRoute("^{prefix}/{lookup}{url_path}$", "{basename}-{url_name}", True, {}),
    ]

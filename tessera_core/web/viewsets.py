"""Collections that show a caller only their own environment."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import IO, Any, ClassVar, cast, get_args

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.http import FileResponse
from django.utils.crypto import salted_hmac
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import DynamicRoute, Route, SimpleRouter
from rest_framework.viewsets import ViewSet

from tessera_core.errors import FailedPrecondition
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.queue import expire_overdue
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Role, ScopedRecord
from tessera_core.web import idempotency
from tessera_core.web.openapi import CollectionSchema
from tessera_core.web.paging import PageQuery, page_of
from tessera_core.web.parsers import Unambiguous
from tessera_core.web.serializers import (
    MEDIA_TYPES,
    DownloadQuery,
    Shape,
    serializer_of,
    shape_of,
    validated,
)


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
        request._request.GET = Unambiguous.of(request.query_params)
        handler = getattr(self, self.action or "", None)
        if (
            request.query_params
            and handler
            and not (handler == self.list or hasattr(handler, "query"))
        ):
            validated(Shape, request.query_params.dict())
        # With no worker alive, a reader is the only one left to notice a deadline.
        expire_overdue()

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # Each route has one kind of answer, whatever the client says that it accepts.
        return super().perform_content_negotiation(request, force=True)

    def records(self) -> QuerySet[Any]:
        return self.queryset.all()

    def annotate(self, records: Sequence[Any]) -> None:
        """A place to fetch, for a whole page at once, what the shape needs beyond the row."""

    def list(self, request: Request) -> Response:
        asked = request.query_params.dict()
        query = validated(self.list_query, asked) if asked else {}
        page, token = page_of(self.actor.visible(self.records()), **query)
        return Response({"items": self._present(page, self.shape), "next_page_token": token})

    def retrieve(self, request: Request, id: str) -> Response:
        return Response(self.show(id, self.detail_shape or self.shape))

    def show(self, record_id: str, shape: type[Shape]) -> dict[str, Any]:
        return self._present([self.actor.get(self.records(), record_id)], shape)[0]

    def _present(self, records: Sequence[Any], shape: type[Shape]) -> Sequence[dict[str, Any]]:
        for record in records:
            if record.environment_id == self.actor.environment.id:
                record.environment = self.actor.environment  # Saves a join.
        self.annotate(records)
        return [serializer_of(shape).to_representation(record) for record in records]


def answer_once(
    request: Request, fields: dict[str, Any], act: Callable[[], dict[str, Any]]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The answer and its headers. A repeat with the same Idempotency-Key does not act again."""
    key = request.headers.get(idempotency.HEADER)
    if key is None:
        return act(), {}
    asked = msgspec.json.encode([request.path, fields], order="sorted")
    # Keyed, since a deletion's request holds little but an id that could be guessed.
    answer, replayed = idempotency.once(
        act,
        environment=cast(Actor, request.auth).environment,
        key=key,
        request_fingerprint=salted_hmac("tessera.request", asked, algorithm="sha256").hexdigest(),
    )
    return answer, {"Idempotent-Replayed": str(replayed).lower()}


def writes(
    status: int,
    *,
    role: Role = Role.ANALYST,
    answers_as: type[Collection] | None = None,
    pending: Callable[[dict[str, Any]], bool] | None = None,
) -> Callable[[Callable[..., ScopedRecord]], Callable[..., Response]]:
    """Makes a POST handler of a method that takes `**body: Unpack[Declaration]` and gives a record.

    `answers_as` is the record's collection, if it is another. Where `pending` holds of the answer,
    the status is 202.
    """

    def respond(answer: dict[str, Any], headers: dict[str, str]) -> Response:
        return Response(answer, 202 if pending and pending(answer) else status, headers=headers)

    def decorate(method: Callable[..., ScopedRecord]) -> Callable[..., Response]:
        [body] = get_args(method.__annotations__.get("body")) or [None]

        @wraps(method)
        def handle(view: Collection, request: Request, **path: str) -> Response:
            view.actor.require(role)
            fields = validated(body or Shape, request.data)
            home = answers_as(request=request) if answers_as else view

            @transaction.atomic
            def act() -> dict[str, Any]:
                return home.show(method(view, **path, **fields).id, home.shape)

            return respond(*answer_once(request, fields, act))

        statuses = [status, 202] if pending else [status]
        # For OpenAPI.
        vars(handle).update(body=body and shape_of(body), statuses=statuses, answers_as=answers_as)
        return handle

    return decorate


def downloads(
    query: type[DownloadQuery],
) -> Callable[[Callable[..., IO[bytes]]], Callable[..., FileResponse]]:
    """Makes a GET handler of a method that takes the query's fields and returns an open file."""

    def decorate(method: Callable[..., IO[bytes]]) -> Callable[..., FileResponse]:
        @wraps(method)
        def handle(view: Collection, request: Request, id: str) -> FileResponse:
            fields = validated(query, request.query_params.dict())
            try:
                file = method(view, id, **fields)
            except JobFailure as failure:  # A stored file is not what it should be.
                raise FailedPrecondition(failure.record["reason"], str(failure)) from None
            return FileResponse(
                file,
                as_attachment=True,
                filename=f"{id}.{fields['format']}",
                content_type=MEDIA_TYPES[fields["format"]],
            )

        vars(handle).update(query=query)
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

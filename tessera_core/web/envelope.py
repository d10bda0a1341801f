"""Every API error has one shape: {"error": {"code", "message", "details": [{"reason", …}]}}."""

import logging
from collections.abc import Iterator
from http import HTTPStatus
from itertools import islice
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.settings import api_settings

from tessera_core.errors import Internal, InvalidArgument, Refusal, Unauthenticated
from tessera_core.jobs.outages import outage_behind
from tessera_core.remedies import as_records

logger = logging.getLogger(__name__)

MOST_DETAILS = 100
_REASONS = {"required": "missing_field"}
_OWN_REASONS = {"unknown_field", "unknown_metric"}


def envelope(code: str, message: str, *details: dict[str, Any]) -> dict[str, Any]:
    return {"error": {"code": code, "message": message, "details": list(details)}}


def envelope_of(refusal: Refusal) -> dict[str, Any]:
    details = {"reason": refusal.reason, **refusal.facts}
    if refusal.remedies:
        details["remedies"] = as_records(refusal.remedies)
    return envelope(refusal.code, refusal.message, details)


def error_response(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    """For code outside any view: the envelope under /v1, and a page elsewhere."""
    status, headers = refusal.http_status, _headers_of(refusal)
    if request.path.startswith("/v1"):
        return JsonResponse(envelope_of(refusal), status=status, headers=headers)
    # Rendered without the request, which may be what is broken.
    context = {"title": HTTPStatus(status).phrase, "text": refusal.message}
    return HttpResponse(render_to_string("message.html", context), status=status, headers=headers)


def _headers_of(refusal: Refusal) -> dict[str, str]:
    if isinstance(refusal, Unauthenticated):
        return {"WWW-Authenticate": "Bearer"}
    wait = refusal.facts.get("retry_after_seconds")
    return {"Retry-After": str(wait)} if wait else {}


def handle_exception(error: Exception, context: dict[str, Any]) -> Response:
    if isinstance(error, Refusal):
        return Response(envelope_of(error), error.http_status, headers=_headers_of(error))
    if isinstance(error, exceptions.ValidationError):
        details = field_faults(error)
        first = details[0]
        message = f"{first['field']}: {first['message']}" if first["field"] else first["message"]
        return Response(envelope(InvalidArgument.code, message, *details), 400)
    if isinstance(error, exceptions.APIException):
        refusal = InvalidArgument(error.default_code, str(error.detail))
        return Response(envelope_of(refusal), error.status_code)
    if isinstance(error, SuspiciousOperation):
        raise error  # Django answers these with a 400.
    if outage := outage_behind(error):
        return handle_exception(outage, context)
    logger.error("An API request raised an error.", exc_info=error)
    return Response(envelope_of(Internal()), Internal.http_status)


def field_faults(error: exceptions.ValidationError) -> list[dict[str, str]]:
    """Each with its `reason`, the path of its `field`, and its `message`."""
    return list(islice(_field_faults(error.detail, ""), MOST_DETAILS))


def _field_faults(faults: Any, path: str) -> Iterator[dict[str, str]]:
    if isinstance(faults, exceptions.ErrorDetail):
        code = faults.code or ""
        reason = code if code in _OWN_REASONS else _REASONS.get(code, "invalid_value")
        yield {"reason": reason, "field": path, "message": str(faults)}
        return
    for key, inner in faults.items() if isinstance(faults, dict) else enumerate(faults):
        about_the_whole = isinstance(faults, list) and isinstance(inner, str)
        if about_the_whole or key == api_settings.NON_FIELD_ERRORS_KEY:
            yield from _field_faults(inner, path)
        elif isinstance(key, int):
            yield from _field_faults(inner, f"{path}[{key}]")
        else:
            yield from _field_faults(inner, f"{path}.{key}" if path else key)

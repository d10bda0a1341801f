from http import HTTPStatus

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from foundation.errors import Internal, InvalidArgument, NotFound, Refusal
from foundation.web.envelope import envelope_of


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "This server does not answer to that host name. Add it to TESSERA_ALLOWED_HOSTS."
        return _error(request, InvalidArgument("host_not_allowed", message))
    return _error(request, InvalidArgument("bad_request", "The request is malformed."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "There is nothing at this address, or it belongs to another project."
    return _error(request, NotFound("unknown_route", message))


def server_error(request: HttpRequest) -> HttpResponse:
    return _error(request, Internal())


def _error(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if request.path.startswith("/v1"):
        return JsonResponse(envelope_of(refusal), status=refusal.http_status)
    # Rendered without the request, which may be what is broken.
    page = render_to_string(
        "message.html", {"title": HTTPStatus(refusal.http_status).phrase, "text": refusal.message}
    )
    return HttpResponse(page, status=refusal.http_status)

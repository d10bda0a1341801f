"""What Django answers when no view does."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse

from tessera_core.errors import Internal, InvalidArgument, NotFound
from tessera_core.web.envelope import error_response


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "This server does not answer to that host name. Add it to TESSERA_ALLOWED_HOSTS."
        return error_response(request, InvalidArgument("host_not_allowed", message))
    return error_response(request, InvalidArgument("bad_request", "The request is malformed."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "There is nothing at this address, or it belongs to another project."
    return error_response(request, NotFound("unknown_route", message))


def server_error(request: HttpRequest) -> HttpResponse:
    return error_response(request, Internal())

import logging
import re
import time
import uuid
from collections.abc import Callable
from typing import Any

from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from tessera_core.errors import RateLimited
from tessera_core.jobs import tracing
from tessera_core.jobs.outages import outage_behind
from tessera_core.web.envelope import error_response
from tessera_core.web.logs import route_of
from tessera_site.operations import limits, request_counts
from tessera_site.operations.views import routes

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]

REQUEST_ID = "X-Request-ID"
# A proxy's id is kept if it is a UUID. Other text from a caller must not reach the log.
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


def answer_probes(get_response: View) -> View:
    """Probes come over plain HTTP to a bare address, so they skip the host and HTTPS checks."""
    probes = {f"/{route.pattern}": route.callback for route in routes}

    def respond(request: HttpRequest) -> HttpResponse:
        response: HttpResponse = probes.get(request.path_info, get_response)(request)
        if request.path_info in probes:
            response["Content-Length"] = len(response.content)
        return response

    return respond


def observe(get_response: View) -> View:
    """Gives each request an id, a line in the log and a place in the metrics."""

    def respond(request: HttpRequest) -> HttpResponse:
        started = time.perf_counter()
        given = request.META.get("HTTP_X_REQUEST_ID", "")
        request_id = given if _UUID.fullmatch(given) else uuid.uuid4().hex
        with tracing.of(request_id=request_id):
            response = get_response(request)
            seconds = time.perf_counter() - started
            route, method = route_of(request), request_counts.known_method(request.method)
            status = response.status_code
            request_counts.count(route, method, status, seconds)
            facts = {"method": method, "route": route, "status": status}
            logger.info("Answered.", extra={"facts": facts | {"seconds": round(seconds, 4)}})
        response[REQUEST_ID] = request_id
        return response

    return respond


def limit_wrong_keys(get_response: View) -> View:
    """It looks at the answer, so that a good key behind the same address is never turned away."""

    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        is_unsigned = response.status_code == 403 and route_of(request) == "upload-content"
        if response.status_code == 401 or is_unsigned:
            try:
                limits.count_wrong_key(request)
            except RateLimited as refusal:
                return error_response(request, refusal)
        return response

    return respond


class PageGuard(MiddlewareMixin):
    """Gives pages the rate limits and the answer to an outage that the API has through DRF."""

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        try:
            if not request.path_info.startswith("/v1/"):
                limits.admit_to_page(request)
        except RateLimited as refusal:
            return error_response(request, refusal)
        except Error as error:
            if response := self.process_exception(request, error):
                return response
            raise
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        outage = outage_behind(error)
        return error_response(request, outage) if outage else None

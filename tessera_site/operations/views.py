from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from tessera_core.errors import RateLimited, Refusal, Unauthenticated
from tessera_core.jobs.relay import ready_workers
from tessera_core.web.envelope import envelope_of
from tessera_site.operations import limits, probes


def _status(fault: str | None) -> HttpResponse:
    return JsonResponse({"status": fault or "ok"}, status=503 if fault else 200)


@require_safe
@never_cache
def liveness(request: HttpRequest) -> HttpResponse:
    """This process answers. Restarting it would mend no outage, so none is looked for."""
    return _status(None)


@require_safe
@never_cache
def readiness(request: HttpRequest) -> HttpResponse:
    """This server can take requests. It needs no worker for that: jobs wait in the database."""
    if probes.database_fault():
        return _status("no_database")
    return _status("no_storage" if probes.storage_fault() else None)


@require_safe
@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """Jobs can run."""
    try:
        return _status(None if ready_workers() else "no_worker")
    except Error:
        return _status("no_database")


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    """They sum over every project, so no project's key or member may read them."""
    token = settings.TESSERA_METRICS_TOKEN
    given = request.headers.get("Authorization", "")
    if not (token and constant_time_compare(given, f"Bearer {token}")):
        refusal: Refusal = Unauthenticated(
            "metrics_token_required",
            "Set TESSERA_METRICS_TOKEN on the server, and send `Authorization: Bearer TOKEN`.",
        )
        headers = {"WWW-Authenticate": "Bearer"}
        try:
            limits.count_wrong_key(request)
        except RateLimited as over:
            refusal, headers = over, {"Retry-After": str(over.facts["retry_after_seconds"])}
        return JsonResponse(envelope_of(refusal), status=refusal.http_status, headers=headers)
    from tessera_site.operations.metrics import CONTENT_TYPE, exposition

    try:
        return HttpResponse(exposition(), content_type=CONTENT_TYPE)
    except Error:
        return _status("no_database")


routes = [
    path("healthz", health),
    path("livez", liveness),
    path("readyz", readiness),
    path("metrics", metrics),
]

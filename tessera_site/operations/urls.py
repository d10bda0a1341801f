from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.http import require_safe

from foundation.jobs.relay import jobs_can_run


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    if jobs_can_run():
        return JsonResponse({"status": "ok"})
    return JsonResponse({"status": "no_worker"}, status=503)


routes = [path("healthz", health)]

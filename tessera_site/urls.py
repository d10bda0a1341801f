from csp.decorators import csp_update
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularSwaggerSplitView

from tessera_core.errors import Internal, InvalidArgument, NotFound
from tessera_core.web.envelope import error_response
from tessera_site.operations import views as operations

# Swagger UI styles itself inline, and draws its icons from data: addresses.
swagger_ui = csp_update(
    {"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["'self'", "data:"]}
)(SpectacularSwaggerSplitView.as_view(url_name="openapi"))

urlpatterns = [
    path("", include("tessera_site.pages.urls")),
    *operations.routes,
    path("admin", RedirectView.as_view(url="/admin/")),
    path("admin/", include("tessera_site.console.urls")),
    path("docs", swagger_ui, name="api-docs"),
    path("v1/", include("tessera_site.api")),
]


# What Django answers when no view does.
def handler400(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "This server does not answer to that host name. Add it to TESSERA_ALLOWED_HOSTS."
        return error_response(request, InvalidArgument("host_not_allowed", message))
    return error_response(request, InvalidArgument("bad_request", "The request is malformed."))


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "There is nothing at this address, or it belongs to another project."
    return error_response(request, NotFound("unknown_route", message))


def handler500(request: HttpRequest) -> HttpResponse:
    return error_response(request, Internal())

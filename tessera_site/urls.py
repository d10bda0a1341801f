from csp.decorators import csp_update
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.urls import include, path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from comparators.api import Comparators
from evaluations.api import Evaluations, Verifications, report_schema
from evaluations.backtests.api import Backtests
from protocols.api import Protocols
from tessera_core.datasets.api import Datasets, Labels, Sources, Uploads
from tessera_core.entities.api import Deletions, deleting_routes
from tessera_core.errors import Internal, InvalidArgument, NotFound
from tessera_core.purges.api import Purges
from tessera_core.uploads.api import UploadContent
from tessera_core.web.archiving import Records
from tessera_core.web.envelope import error_response
from tessera_core.web.usage import Usage
from tessera_core.web.viewsets import Router
from tessera_flows.bakeoffs.api import Bakeoffs
from tessera_flows.deliveries.api import Deliveries, PromotableModels
from tessera_flows.suites.api import CaseRuns, Comparisons
from tessera_site.operations import views as operations

router = Router()
for collection in (
    *(Uploads, Sources, Labels, Comparators, Protocols, Datasets),
    *(Evaluations, Verifications, Bakeoffs, Backtests, Deliveries),
    *(Comparisons, Deletions, Purges, Records, Usage),
):
    router.register(collection.__name__.lower(), collection, basename=collection.__name__.lower())
router.register("models", PromotableModels, basename="models")
router.register("case-runs", CaseRuns, basename="case_runs")

api = [
    *router.urls,
    *deleting_routes(),
    re_path(
        r"^uploads/(?P<id>[0-9a-z_]+)/content$", UploadContent.as_view(), name="upload-content"
    ),
    re_path(r"^schemas/(?P<basis>baseline_eval|model_eval)_report\.json$", report_schema),
    path("openapi.json", SpectacularJSONAPIView.as_view(), name="openapi"),
]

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
    path("v1/", include(api)),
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

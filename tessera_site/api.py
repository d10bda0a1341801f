"""The routes under /v1."""

from django.urls import path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from comparators.api import Comparators
from evaluations.api import Evaluations, Verifications, report_schema
from evaluations.backtests.api import Backtests
from protocols.api import Protocols
from tessera_core.datasets.api import Datasets, Labels, Sources, Uploads
from tessera_core.entities.api import Deletions, deleting_routes
from tessera_core.notifications.api import Notifications, Webhooks
from tessera_core.purges.api import Purges
from tessera_core.uploads.api import UploadContent
from tessera_core.web.archiving import Records
from tessera_core.web.usage import Usage
from tessera_core.web.viewsets import Router
from tessera_flows.bakeoffs.api import Bakeoffs
from tessera_flows.deliveries.api import Deliveries, PromotableModels, Promotions
from tessera_flows.monitors.api import Batches, Monitors
from tessera_flows.suites.api import CaseRuns, Comparisons

router = Router()
for collection in (
    *(Uploads, Sources, Labels, Comparators, Protocols, Datasets),
    *(Evaluations, Verifications, Bakeoffs, Backtests, Promotions, Deliveries, Monitors, Batches),
    *(Comparisons, Deletions, Purges, Records, Usage),
    *(Webhooks, Notifications),
):
    router.register(collection.__name__.lower(), collection, basename=collection.__name__.lower())
router.register("models", PromotableModels, basename="models")
router.register("case-runs", CaseRuns, basename="case_runs")

urlpatterns = [
    *router.urls,
    *deleting_routes(),
    re_path(
        r"^uploads/(?P<id>[0-9a-z_]+)/content$", UploadContent.as_view(), name="upload-content"
    ),
    re_path(r"^schemas/(?P<basis>baseline_eval|model_eval)_report\.json$", report_schema),
    path("openapi.json", SpectacularJSONAPIView.as_view(), name="openapi"),
]

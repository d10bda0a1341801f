from django.urls import URLPattern

from foundation.web.viewsets import Router
from suites.api import CaseRuns, Comparisons

router = Router()
router.register("case-runs", CaseRuns, basename="case_runs")
router.register("comparisons", Comparisons, basename="comparisons")

api = router.urls
pages: list[URLPattern] = []

from foundation.web.viewsets import Router
from suites.api import CaseRuns, Comparisons
from suites.pages import comparisons, runs

router = Router()
router.register("case-runs", CaseRuns, basename="case_runs")
router.register("comparisons", Comparisons, basename="comparisons")

api = router.urls
pages = [*runs.pages, *comparisons.pages]

from evaluations.backtests.api import Backtests
from evaluations.backtests.pages import views
from foundation.web.viewsets import Router

_router = Router()
_router.register("backtests", Backtests, basename="backtests")

api = _router.urls
pages = views.pages

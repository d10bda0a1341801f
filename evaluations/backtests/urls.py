from django.urls import URLPattern

from evaluations.backtests.api import Backtests
from foundation.web.viewsets import Router

_router = Router()
_router.register("backtests", Backtests, basename="backtests")

api = _router.urls
pages: list[URLPattern] = []

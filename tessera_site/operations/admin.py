from django.contrib import admin

from foundation.console import RecordAdmin
from tessera_site.operations.models import RateWindow, RequestTally


@admin.register(RequestTally)
class RequestTallyAdmin(RecordAdmin):
    columns = ("route", "method", "status", "within_ms", "count")


@admin.register(RateWindow)
class RateWindowAdmin(RecordAdmin):
    columns = ("caller", "minute", "count")

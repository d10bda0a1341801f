from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_core.projects.models import AccessChange
from tessera_site.operations.models import RateWindow, RequestTally


@admin.register(RequestTally)
class RequestTallyAdmin(RecordAdmin):
    columns = ("route", "method", "status", "within_ms", "count")


@admin.register(AccessChange)
class AccessChangeAdmin(RecordAdmin):
    hidden = ("facts",)  # They can hold a password's hash.


@admin.register(RateWindow)
class RateWindowAdmin(RecordAdmin):
    columns = ("caller", "minute", "count")

from django.contrib import admin

from foundation.console import RecordAdmin
from protocols.models import Protocol


@admin.register(Protocol)
class ProtocolAdmin(RecordAdmin):
    columns = ("provenance",)

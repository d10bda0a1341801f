from django.contrib import admin

from protocols.models import Protocol
from tessera_core.console import RecordAdmin


@admin.register(Protocol)
class ProtocolAdmin(RecordAdmin):
    columns = ("provenance",)

from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_core.web.models import IdempotencyRecord


@admin.register(IdempotencyRecord)
class IdempotencyRecordAdmin(RecordAdmin):
    # An answer may hold a signed upload address. A caller may have made its key of an entity's
    # id, which a guess could confirm against the plain fingerprint.
    hidden = ("answer", "key_fingerprint", "request_fingerprint")

from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_core.uploads.models import Upload


@admin.register(Upload)
class UploadAdmin(RecordAdmin):
    columns = ("file_name", "format", "size_bytes")
    hidden = ("kept_digests",)
    id_fields = ("source_id",)

from django.contrib import admin

from foundation.console import RecordAdmin
from foundation.uploads.models import Upload


@admin.register(Upload)
class UploadAdmin(RecordAdmin):
    columns = ("file_name", "format", "size_bytes")
    hidden = ("kept_digests",)
    id_fields = ("source_id",)

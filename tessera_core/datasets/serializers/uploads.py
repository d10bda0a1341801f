from typing import Any

from rest_framework import serializers

from tessera_core.uploads.api import upload_url
from tessera_core.uploads.models import Upload
from tessera_core.web.fields import Instant, Text
from tessera_core.web.serializers import (
    BackgroundResource,
    Shape,
)


class NewUpload(Shape):
    file_name = Text(max_length=255)
    format = serializers.ChoiceField(Upload.Format.values)
    source_id = Text(required=False, help_text="Leave it out for scores and for test ids.")
    for_source = serializers.BooleanField(
        source="is_for_source",
        required=False,
        help_text="Gives outcomes or events a source's size limit before there is a source.",
    )
    exported_at = Instant(required=False, help_text="For events: a later export corrects this one.")


class UploadCompletion(Shape):
    source_id = Text(required=False, help_text="For an upload that was created without one.")
    exported_at = Instant(required=False, help_text="Complete it again to change this.")


class UploadSerializer(BackgroundResource, NewUpload):
    upload_id = Text(source="id")
    status = serializers.ChoiceField(
        [*Upload.Status.values, Upload.EXPIRED], source="current_status"
    )
    expires_at = Instant()
    size_bytes = serializers.IntegerField(required=False)
    fingerprint = Text(required=False)
    row_count = serializers.IntegerField(source="synced.row_count", required=False)
    rows_without_entity = serializers.IntegerField(
        source="synced.rows_without_entity", required=False
    )
    rows_left_out = serializers.IntegerField(source="synced.rows_left_out", required=False)
    first_event_at = Instant(source="synced.first_event_at", required=False)
    last_event_at = Instant(source="synced.last_event_at", required=False)
    upload_url = serializers.URLField(required=False, help_text="Only in the answer to creating.")

    def to_representation(self, instance: Upload) -> dict[str, Any]:
        fields = super().to_representation(instance)
        # The address lets anyone write, so a viewer must not be able to look it up.
        request = self.context.get("request")
        if request and request.method == "POST" and instance.is_open:
            fields["upload_url"] = upload_url(request, instance)
        return fields

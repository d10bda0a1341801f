"""What the API answers about uploads, sources, labels and builds."""

from rest_framework import serializers

from tessera_core.datasets.declarations import NewDataset, NewLabel, NewSource, NewUpload
from tessera_core.datasets.doubts import Kind
from tessera_core.datasets.models import SPLITS, Dataset
from tessera_core.uploads.models import Upload
from tessera_core.web.fields import DateTime, Text
from tessera_core.web.serializers import BackgroundResource, DownloadQuery, Resource, Shape


class UploadSerializer(BackgroundResource):
    declaration = NewUpload
    upload_id = Text(source="id")
    status = serializers.ChoiceField(
        [*Upload.Status.values, Upload.EXPIRED], source="current_status"
    )
    expires_at = DateTime()
    size_bytes = serializers.IntegerField(required=False)
    fingerprint = Text(required=False)
    row_count = serializers.IntegerField(source="synced.row_count", required=False)
    rows_without_entity = serializers.IntegerField(
        source="synced.rows_without_entity", required=False
    )
    rows_left_out = serializers.IntegerField(source="synced.rows_left_out", required=False)
    first_event_at = DateTime(source="synced.first_event_at", required=False)
    last_event_at = DateTime(source="synced.last_event_at", required=False)
    upload_url = serializers.URLField(required=False, help_text="Only in the answer to creating.")


class SourceSerializer(Resource):
    declaration = NewSource
    source_id = Text(source="id")


class LabelSerializer(Resource):
    declaration = NewLabel
    label_id = Text(source="id")


class LabelCounts(Shape):
    label = Text()  # type: ignore[assignment]
    n_targets = serializers.DictField(child=serializers.IntegerField(), help_text="By split.")
    n_masked = serializers.DictField(child=serializers.IntegerField(), help_text="By reason.")
    n_listed_without_target = serializers.IntegerField(required=False)
    n_deleted_targets = serializers.IntegerField(required=False, help_text="Removed by deletions.")
    n_deleted_entities = serializers.IntegerField(
        required=False, help_text="Whose events or outcomes deletions removed."
    )
    n_rows_corrected_since = serializers.IntegerField(
        required=False, help_text="Rows from before a target that a later export has changed."
    )


class RowsInDoubt(Shape):
    column = Text()
    kind = serializers.ChoiceField(list(Kind))
    n_rows = serializers.IntegerField()
    words = serializers.DictField(child=serializers.IntegerField(), help_text="Rows by status.")
    is_answered = serializers.BooleanField(help_text="The source or the label says they count.")


class SourceFindings(Shape):
    source_id = Text()
    name = Text()
    rows_in_doubt = RowsInDoubt(many=True, help_text="Counted, though they may be no purchases.")
    n_rows_corrected = serializers.IntegerField()


class PinnedUpload(Shape):
    upload_id = Text()
    fingerprint = Text()


class Manifest(Shape):
    created_at = DateTime()
    uploads = PinnedUpload(many=True)
    labels = LabelCounts(many=True)
    entity_count = serializers.IntegerField(help_text="Those with a target.")
    row_count = serializers.IntegerField(help_text="Distinct entities and target times.")
    event_count = serializers.IntegerField()
    event_sources = SourceFindings(many=True, required=False)


class DatasetSerializer(BackgroundResource):
    declaration = NewDataset
    dataset_id = Text(source="id")
    status = serializers.ChoiceField(Dataset.Status.values)
    fingerprint = Text(required=False)
    manifest = Manifest(required=False)


class TargetsQuery(DownloadQuery):
    split = serializers.ChoiceField(SPLITS, default="train")

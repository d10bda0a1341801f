from collections.abc import Sequence
from typing import IO, Any, Unpack

from rest_framework import serializers
from rest_framework.decorators import action

from tessera_core.datasets import services
from tessera_core.datasets.declarations import (
    NewDataset,
    NewLabel,
    NewSource,
    NewUpload,
    UploadCompletion,
)
from tessera_core.datasets.doubts import Kind
from tessera_core.datasets.models import SPLITS, Dataset, Label, Source
from tessera_core.uploads.api import upload_url
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import open_upload
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import DateTime, Text
from tessera_core.web.serializers import BackgroundResource, DownloadQuery, Resource, Shape
from tessera_core.web.viewsets import downloads, writes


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
    unused_weight_column = Text(required=False, help_text="It is named like a sampling weight.")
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


class Uploads(ArchivableCollection):
    """Files on their way in."""

    queryset = Upload.objects.select_related("job", "synced")
    shape = UploadSerializer

    def annotate(self, records: Sequence[Any]) -> None:
        for upload in records:
            # The address lets anyone write, so a viewer must not be able to look it up.
            if self.request.method == "POST" and upload.is_open:
                upload.upload_url = upload_url(self.request, upload)

    @writes(201)
    def create(self, **body: Unpack[NewUpload]) -> Upload:
        """Open an upload. PUT the file to the answer's `upload_url`, and use it within a day."""
        opener = services.open_source_upload if "source_id" in body else open_upload
        return opener(self.actor, **body)

    @action(["POST"], detail=True, url_path=":complete")
    @writes(202)
    def complete(self, id: str, **body: Unpack[UploadCompletion]) -> Upload:
        """Add the file to its source. Score files are registered instead, and never completed."""
        return services.complete_upload(self.actor, id, **body)

    @action(["POST"], detail=True, url_path=":withdraw")
    @writes(200)
    def withdraw(self, id: str) -> Upload:
        """Leave a synced file out of later builds."""
        return services.withdraw_upload(self.actor, id)


class Sources(ArchivableCollection):
    """Events or tables of outcomes, each made of the uploads completed into it."""

    queryset = Source.objects.all()
    shape = SourceSerializer

    @writes(201)
    def create(self, **body: Unpack[NewSource]) -> Source:
        return services.create_source(self.actor, **body)


class Labels(ArchivableCollection):
    """What is predicted: a column of a table, or what an entity does next."""

    queryset = Label.objects.all()
    shape = LabelSerializer

    @writes(201)
    def create(self, **body: Unpack[NewLabel]) -> Label:
        return services.define_label(self.actor, **body)


class Datasets(ArchivableCollection):
    """Snapshots of labels, split for training and testing."""

    queryset = Dataset.objects.select_related("job")
    shape = DatasetSerializer

    @writes(202)
    def create(self, **body: Unpack[NewDataset]) -> Dataset:
        """Build a dataset. Declare the protocol first: a later one cannot be applied to it."""
        return services.start_build(self.actor, **body)

    @action(["GET"], detail=True, url_path="/targets")
    @downloads(TargetsQuery)
    def targets(self, id: str, **query: Any) -> IO[bytes]:
        """A split's targets and features, with outcomes and weights except in the test split."""
        return services.export_targets(self.actor, id, **query)

from collections.abc import Sequence
from typing import IO, Any, Unpack

from rest_framework.decorators import action

from tessera_core.datasets import services
from tessera_core.datasets.declarations import (
    NewDataset,
    NewLabel,
    NewSource,
    NewUpload,
    UploadCompletion,
)
from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.datasets.serializers import (
    DatasetSerializer,
    LabelSerializer,
    SourceSerializer,
    TargetsQuery,
    UploadSerializer,
)
from tessera_core.uploads.api import upload_url
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import open_upload
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import downloads, writes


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
        """A split's targets and features, with their outcomes except in the test split."""
        return services.export_targets(self.actor, id, **query)

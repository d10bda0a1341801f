from typing import IO, Any

from rest_framework.decorators import action

from tessera_core.datasets import services
from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.datasets.serializers.builds import DatasetSerializer, ExportQuery, NewDataset
from tessera_core.datasets.serializers.labels import LabelSerializer, NewLabel
from tessera_core.datasets.serializers.sources import NewSource, SourceSerializer
from tessera_core.datasets.serializers.uploads import NewUpload, UploadCompletion, UploadSerializer
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import open_upload
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import downloads, writes


class Uploads(ArchivableCollection):
    """Files on their way in."""

    queryset = Upload.objects.select_related("job", "synced")
    shape = UploadSerializer

    @writes(NewUpload, 201)
    def create(self, **body: Any) -> Upload:
        """Open an upload. PUT the file to the answer's `upload_url`, and use it within a day."""
        opener = services.open_source_upload if "source_id" in body else open_upload
        return opener(self.actor, **body)

    @action(["POST"], detail=True, url_path=":complete")
    @writes(UploadCompletion, 202)
    def complete(self, id: str, **body: Any) -> Upload:
        """Add the file to its source. Score files are registered instead, and never completed."""
        return services.complete_upload(self.actor, id, **body)

    @action(["POST"], detail=True, url_path=":withdraw")
    @writes(None, 200)
    def withdraw(self, id: str) -> Upload:
        """Leave a synced file out of later builds."""
        return services.withdraw_upload(self.actor, id)


class Sources(ArchivableCollection):
    """Events or tables of outcomes, each made of the uploads completed into it."""

    queryset = Source.objects.all()
    shape = SourceSerializer

    @writes(NewSource, 201)
    def create(self, **body: Any) -> Source:
        return services.create_source(self.actor, **body)


class Labels(ArchivableCollection):
    """What is predicted: a column of a table, or what an entity does next."""

    queryset = Label.objects.all()
    shape = LabelSerializer

    @writes(NewLabel, 201)
    def create(self, **body: Any) -> Label:
        return services.define_label(self.actor, **body)


class Datasets(ArchivableCollection):
    """Snapshots of labels, split for training and testing."""

    queryset = Dataset.objects.select_related("job")
    shape = DatasetSerializer

    @writes(NewDataset, 202)
    def create(self, **body: Any) -> Dataset:
        """Build a dataset. Declare the protocol first: a later one cannot be applied to it."""
        return services.start_build(self.actor, **body)

    @action(["GET"], detail=True, url_path="/targets")
    @downloads(ExportQuery)
    def targets(self, id: str, **query: Any) -> IO[bytes]:
        """A split's targets and features, with their outcomes except in the test split."""
        return services.export_targets(self.actor, id, **query)

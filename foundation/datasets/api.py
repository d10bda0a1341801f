from typing import Any

from rest_framework.decorators import action

from foundation.datasets import serializers, services
from foundation.datasets.models import Dataset, Label, Source
from foundation.uploads.models import Upload
from foundation.uploads.services import open_upload
from foundation.web.viewsets import Collection, writes


class Uploads(Collection):
    """Files on their way in."""

    queryset = Upload.objects.select_related("job", "synced")
    shape = serializers.UploadSerializer

    @writes(serializers.NewUpload, 201)
    def create(self, **body: Any) -> Upload:
        """Open an upload. PUT the file to the answer's `upload_url`, and use it within a day."""
        opener = services.open_source_upload if "source_id" in body else open_upload
        return opener(self.actor, **body)

    @action(["POST"], detail=True, url_path=":complete")
    @writes(serializers.UploadCompletion, 202)
    def complete(self, id: str, **body: Any) -> Upload:
        """Add the file to its source. Score files are registered instead, and never completed."""
        return services.complete_upload(self.actor, id, **body)


class Sources(Collection):
    """Tables of outcomes, each made of the uploads completed into it."""

    queryset = Source.objects.all()
    shape = serializers.SourceSerializer

    @writes(serializers.NewSource, 201)
    def create(self, **body: Any) -> Source:
        return services.create_source(self.actor, **body)


class Labels(Collection):
    """What is predicted: a column of a source, and when its values become known."""

    queryset = Label.objects.all()
    shape = serializers.LabelSerializer

    @writes(serializers.NewLabel, 201)
    def create(self, **body: Any) -> Label:
        return services.define_label(self.actor, **body)


class Datasets(Collection):
    """Snapshots of labels, split for training and testing."""

    queryset = Dataset.objects.select_related("job")
    shape = serializers.DatasetSerializer

    @writes(serializers.NewDataset, 202)
    def create(self, **body: Any) -> Dataset:
        """Build a dataset. Declare the protocol first: a later one cannot be applied to it."""
        return services.start_build(self.actor, **body)

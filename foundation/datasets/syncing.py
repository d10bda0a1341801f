from dataclasses import asdict

from django.db import transaction

from foundation.datasets.models import Source, SourceFile
from foundation.jobs.runner import Attempt
from foundation.uploads.models import Upload
from foundation.uploads.reading import read_upload


def sync(upload: Upload, attempt: Attempt) -> None:
    """Admits the file to its source if every row names an entity. Builds check the rest."""
    source = Source.objects.get(id=upload.source_id)
    id_column = source.column_mapping["entity_id"]
    table = read_upload(upload, [id_column])
    table.entity_ids(id_column)
    table.raise_violations()
    with transaction.atomic():
        attempt.succeed(status=Upload.Status.SYNCED)
        SourceFile.objects.create(
            upload=upload, source=source, layout=asdict(table.layout), row_count=table.row_count
        )

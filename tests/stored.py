"""What a build stored, test outcomes included, which no route gives."""

from tessera_core.datasets.models import TargetFile
from tessera_core.datasets.snapshots import Snapshot


def stored_targets(dataset, split="test", label=None):
    assert dataset["status"] == "ready", dataset
    file = TargetFile.objects.get(
        dataset=dataset["dataset_id"], label=label or dataset["labels"][0]
    )
    return Snapshot(file.dataset).targets(file, split)

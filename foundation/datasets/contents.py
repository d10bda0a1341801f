"""Storing what a build holds, with its fingerprints: at first, and again after an erasure."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from django.db import transaction

from foundation.canonical import fingerprint
from foundation.datasets.models import SPLITS, Dataset, Label, Occasion, TargetFile
from foundation.datasets.snapshots import Snapshot, in_split
from foundation.datasets.splits import count_by_split
from foundation.datasets.target_sets import TARGET_COLUMNS, fingerprint_columns
from foundation.entities.models import Change, Part, Progress
from foundation.entities.tombstones import with_overdue
from foundation.entities.turns import in_its_turn
from foundation.jobs.runner import Attempt
from foundation.uploads import storage
from foundation.uploads.frames import store_frame


class Contents:
    """Stores the frames at once. `save` records them, in the caller's transaction."""

    def __init__(
        self,
        dataset: Dataset,
        targets: Mapping[Label, pl.DataFrame],
        features: pl.DataFrame | None,
        files: storage.Drafts,
    ) -> None:
        self._dataset = dataset
        self._targets = targets
        self._files = {label: store_frame(files, frame) for label, frame in targets.items()}
        self._features = None if features is None else store_frame(files, features)
        self._keys = {label: self._keys_of(label, frame) for label, frame in targets.items()}
        moments = pl.concat(frame.select("entity", "time") for frame in targets.values()).unique()
        self._counts = {"entity_count": moments["entity"].n_unique(), "row_count": moments.height}
        self.fingerprint = fingerprint(
            {
                "entity_type": dataset.entity_type,
                "labels": sorted(_label_content(*each) for each in targets.items()),
                "features": None if features is None else _named_content(features),
            }
        )

    def save(self, manifest: dict[str, Any]) -> None:
        for (label, frame), counts in zip(self._targets.items(), manifest["labels"], strict=True):
            counts["n_targets"] = count_by_split(frame)
            test_fingerprint, occasions = self._keys[label]
            file, _ = TargetFile.objects.update_or_create(
                dataset=self._dataset,
                label=label,
                defaults={
                    "storage_key": self._files[label].key,
                    "file_fingerprint": self._files[label].fingerprint,
                    "test_fingerprint": test_fingerprint,
                },
            )
            for key in occasions:
                Occasion.objects.get_or_create(target_file=file, key=key)
        Dataset.objects.filter(id=self._dataset.id).update(
            fingerprint=self.fingerprint,
            manifest=manifest | self._counts,
            features_key=self._features.key if self._features else "",
            features_fingerprint=self._features.fingerprint if self._features else "",
        )

    def _keys_of(self, label: Label, targets: pl.DataFrame) -> tuple[str, set[str]]:
        """The fingerprint of its test targets, and its occasions."""
        test = targets.filter(split="test").select(TARGET_COLUMNS)
        # A split by entity can be drawn again and again, so its train targets count as testable.
        testable = (
            test if self._dataset.split["method"] == "temporal" else targets.select(TARGET_COLUMNS)
        )
        times = testable.select(pl.col("time").unique().sort())
        # By content too, so that defining the same label anew does not wipe the slate.
        occasions = [
            *map(fingerprint_columns, (test, testable)),
            label.id + fingerprint_columns(times),
        ]
        return occasions[0], {
            fingerprint([self._dataset.environment_id, each]) for each in occasions
        }


@in_its_turn
def erase_from_build(part: Part, ids: list[str], attempt: Attempt) -> None:
    """The build keeps its id and its `created_at`, and gets a new fingerprint."""
    dataset = Dataset.objects.get(id=part.subject_id)
    snapshot = Snapshot(dataset)
    files = dataset.target_files_by_label().values()
    before = {file.label: snapshot.all_targets(file) for file in files}
    present = pl.concat(frame["entity"] for frame in before.values())
    stays = ~pl.col("entity").is_in(with_overdue(ids, part, present, dataset.entity_type))
    after = {label: frame.filter(stays) for label, frame in before.items()}
    removed = sum(before[label].height - frame.height for label, frame in after.items())
    if not removed:
        attempt.succeed(status=Progress.COMPLETED, outcome=Part.Outcome.UNTOUCHED)
        return
    features = snapshot.all_features.filter(stays) if dataset.features_key else None
    with storage.drafts(dataset) as drafts:
        contents = Contents(dataset, after, features, drafts)
        with transaction.atomic():
            attempt.succeed(
                status=Progress.COMPLETED, outcome=Part.Outcome.REWRITTEN, rows_removed=removed
            )
            contents.save(dataset.manifest or {})
            Change.objects.create(
                subject_id=dataset.id,
                before=dataset.fingerprint,
                after=contents.fingerprint,
                deletion=part.deletion,
            )
            if any(frame.filter(split="test").is_empty() for frame in after.values()):
                failure = {
                    "reason": "no_test_targets",
                    "message": "Deletions left a label with no test target.",
                }
                Dataset.objects.filter(id=dataset.id).update(
                    status=Dataset.Status.FAILED, failure=failure
                )


def _label_content(label: Label, targets: pl.DataFrame) -> str:
    by_split = (_named_content(in_split(targets, split)) for split in SPLITS)
    return fingerprint([label.task, label.sits_on_events, *by_split])


def _named_content(frame: pl.DataFrame) -> str:
    return fingerprint([frame.columns, fingerprint_columns(frame)])

"""The job that builds a dataset."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from django.db import transaction

from foundation.canonical import fingerprint, rfc3339
from foundation.datasets.events.scanning import Scan, scan_events
from foundation.datasets.label_tables import read_targets
from foundation.datasets.models import Dataset, Label, Occasion, TargetFile
from foundation.datasets.splits import SPLITS, read_listed_ids, split_targets, with_mask
from foundation.datasets.target_sets import TARGET_COLUMNS, fingerprint_columns
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt, finish
from foundation.uploads import storage
from foundation.uploads.frames import store_frame
from foundation.uploads.models import Upload

# Reading the events is most of a build's work.
_SCAN_SHARE = 0.9


@dataclass(frozen=True)
class BuiltLabel:
    file: TargetFile
    occasions: set[str]
    summary: dict[str, Any]
    content: str
    moments: pl.DataFrame


def build(dataset: Dataset, attempt: Attempt) -> None:
    uploads = list(dataset.uploads.order_by("id"))
    _await_syncs(uploads)
    listed_ids = read_listed_ids(dataset)
    by_id = Label.objects.select_related("source").in_bulk(dataset.label_ids)
    labels = [by_id[label_id] for label_id in dataset.label_ids]
    found = {
        label.id: with_mask(dataset, label, read_targets(label, dataset.files_of(label.source)))
        for label in labels
        if not label.is_derived
    }
    scan = Scan({}, None, 0)
    if dataset.event_source_ids or len(found) < len(labels):
        scan = scan_events(
            dataset, labels, found, lambda done: attempt.report_progress(done * _SCAN_SHARE)
        )
    found |= scan.targets

    with storage.drafts(dataset) as files:
        built = [
            _build_label(dataset, label, found[label.id], listed_ids, files) for label in labels
        ]
        content = {"entity_type": dataset.entity_type, "labels": sorted(b.content for b in built)}
        result: dict[str, Any] = {}
        if scan.features is not None:
            stored = store_frame(files, scan.features)
            result = {"features_key": stored.key, "features_fingerprint": stored.fingerprint}
            content["features"] = _named_content(scan.features)
        with transaction.atomic():
            attempt.succeed(
                status=Dataset.Status.READY,
                fingerprint=fingerprint(content),
                manifest=_manifest(dataset, uploads, built, scan),
                **result,
            )
            for each in built:
                each.file.save()
                Occasion.objects.bulk_create(
                    Occasion(target_file=each.file, key=key) for key in each.occasions
                )


def _await_syncs(uploads: list[Upload]) -> None:
    for upload in uploads:
        finish(upload)
        if upload.status == Upload.Status.FAILED:
            raise JobFailure(
                "source_upload_failed",
                f"{upload.id} failed to sync after this build was requested. Upload a corrected "
                "file, or build again to go without it.",
                details={"upload_id": upload.id},
            )


def _build_label(
    dataset: Dataset,
    label: Label,
    found: pl.DataFrame,
    listed_ids: pl.Series | None,
    files: storage.Drafts,
) -> BuiltLabel:
    targets, summary = split_targets(dataset, label, found, listed_ids)
    by_split = {split: targets.filter(split=split).drop("split") for split in SPLITS}
    test = by_split["test"].select(TARGET_COLUMNS)
    stored = store_frame(files, targets)
    # A split by entity can be drawn again and again, so its train targets count as testable.
    testable = test if dataset.split["method"] == "temporal" else targets.select(TARGET_COLUMNS)
    times = testable.select(pl.col("time").unique().sort())
    # By content too, so that defining the same label anew does not wipe the slate.
    occasions = [label.id + fingerprint_columns(times), *map(fingerprint_columns, (test, testable))]
    return BuiltLabel(
        file=TargetFile(
            dataset=dataset,
            label=label,
            storage_key=stored.key,
            file_fingerprint=stored.fingerprint,
            test_fingerprint=fingerprint_columns(test),
        ),
        occasions={fingerprint([dataset.environment_id, each]) for each in occasions},
        summary=summary,
        content=fingerprint(
            [label.task, label.sits_on_events, *map(_named_content, by_split.values())]
        ),
        moments=targets.select("entity", "time"),
    )


def _named_content(frame: pl.DataFrame) -> str:
    return fingerprint([frame.columns, fingerprint_columns(frame)])


def _manifest(
    dataset: Dataset, uploads: list[Upload], built: list[BuiltLabel], scan: Scan
) -> dict[str, Any]:
    moments = pl.concat(each.moments for each in built).unique()
    return {
        "created_at": rfc3339(dataset.created_at),
        "uploads": [{"upload_id": each.id, "fingerprint": each.fingerprint} for each in uploads],
        "labels": [each.summary for each in built],
        "entity_count": moments["entity"].n_unique(),
        "row_count": moments.height,
        "event_count": scan.event_count,
    }

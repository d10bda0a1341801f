"""The job that builds a dataset."""

from contextlib import ExitStack
from typing import Any

import polars as pl
from django.db import transaction

from foundation.canonical import fingerprint, rfc3339
from foundation.datasets.label_tables import read_targets
from foundation.datasets.models import Dataset, Label, SourceFile, TargetFile
from foundation.datasets.splits import SPLITS, assign_splits, mask_reason
from foundation.datasets.target_sets import fingerprint_columns, store_targets
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt, finish
from foundation.tables.violations import UnusableFile
from foundation.uploads import storage
from foundation.uploads.models import Upload
from foundation.uploads.reading import read_upload


def build(dataset: Dataset, attempt: Attempt) -> None:
    uploads = list(dataset.uploads.order_by("id"))
    _await_syncs(uploads)
    listed_ids = _listed_ids(dataset)
    labels = Label.objects.select_related("source").in_bulk(dataset.label_ids)
    files, summaries, contents = [], [], []
    with ExitStack() as undo:
        for done, label_id in enumerate(dataset.label_ids):
            attempt.report_progress(done / len(labels))
            label = labels[label_id]
            targets, summary = _split_targets(dataset, label, listed_ids)
            by_split = {
                split: fingerprint_columns(targets.filter(split=split).drop("split"))
                for split in SPLITS
            }
            stored = store_targets(dataset, targets)
            undo.callback(storage.discard, stored.key)
            files.append(
                TargetFile(
                    dataset=dataset,
                    label=label,
                    storage_key=stored.key,
                    file_fingerprint=stored.fingerprint,
                    test_fingerprint=by_split["test"],
                    occasion=_occasion(dataset, label, targets),
                )
            )
            summaries.append(summary)
            contents.append(fingerprint({"task": label.task, **by_split}))

        with transaction.atomic():
            attempt.succeed(
                status=Dataset.Status.READY,
                fingerprint=fingerprint([dataset.entity_type, sorted(contents)]),
                manifest={
                    "created_at": rfc3339(dataset.created_at),
                    "uploads": [{"upload_id": u.id, "fingerprint": u.fingerprint} for u in uploads],
                    "labels": summaries,
                },
            )
            TargetFile.objects.bulk_create(files)
        undo.pop_all()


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


def _listed_ids(dataset: Dataset) -> pl.Series | None:
    if dataset.split["method"] != "listed":
        return None
    upload = dataset.uploads.get(id=dataset.split["upload_id"])
    column = dataset.split["entity_id_column"]
    try:
        table = read_upload(upload, [column])
        ids = table.entity_ids(column)
        table.raise_violations()
    except UnusableFile as error:
        raise JobFailure.of_file(error, details={"upload_id": upload.id}) from None
    return ids.unique()


def _split_targets(
    dataset: Dataset, label: Label, listed_ids: pl.Series | None
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The label's unmasked targets with their splits, and its entry in the manifest."""
    files = SourceFile.objects.filter(source=label.source, upload__in=dataset.uploads.all())
    found = read_targets(label, list(files.select_related("upload").order_by("upload_id")))
    found = found.with_columns(masked=mask_reason(dataset, label))
    kept = found.filter(pl.col("masked").is_null()).drop("masked")
    targets = assign_splits(dataset, kept, listed_ids)
    summary: dict[str, Any] = {
        "label": label.id,
        "n_targets": dict.fromkeys(SPLITS, 0) | _tally(targets["split"]),
        "n_masked": _tally(found["masked"]),
    }
    if listed_ids is not None:
        tested = targets.filter(split="test")["entity"].n_unique()
        summary["n_listed_without_target"] = len(listed_ids) - tested
    if not summary["n_targets"]["test"]:
        masked = ", ".join(f"{count:,} {reason}" for reason, count in summary["n_masked"].items())
        raise JobFailure(
            "no_test_targets",
            f"The label {label.name!r} has no test target: of {found.height:,} targets, "
            f"{targets.height:,} are in other splits and the rest masked ({masked or 'none'}). "
            "Check the split, the time range and `maturation_days`.",
            details=summary,
        )
    return targets, summary


def _tally(words: pl.Series) -> dict[str, int]:
    return dict(sorted(words.drop_nulls().value_counts().iter_rows()))


def _occasion(dataset: Dataset, label: Label, targets: pl.DataFrame) -> str:
    # A split by entity can be drawn again and again, so its train times count as well.
    testable = targets.filter(split="test") if dataset.split["method"] == "temporal" else targets
    times = testable.select(pl.col("time").unique().sort())
    return fingerprint([label.id, fingerprint_columns(times)])

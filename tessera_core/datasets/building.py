"""The job that builds a dataset."""

from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import Q

from tessera_core.canonical import rfc3339
from tessera_core.datasets.contents import Contents
from tessera_core.datasets.events.doubtful_rows import doubts_of
from tessera_core.datasets.events.scanning import Scan, scan_events
from tessera_core.datasets.events.versions import count_changed_since
from tessera_core.datasets.label_tables import read_targets
from tessera_core.datasets.models import Dataset, Label, Occasion, Source, SourceFile
from tessera_core.datasets.splits import read_listed_ids, split_targets, with_mask
from tessera_core.datasets.target_sets import feature_keys
from tessera_core.datasets.weighing import unused_weight_column
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.models import Change, Part
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt, finish
from tessera_core.tables.violations import storable
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload

# Reading the events is most of a build's work.
_SCAN_SHARE = 0.9


@after_erasures
def build(dataset: Dataset, attempt: Attempt) -> None:
    uploads = list(dataset.uploads.order_by("id"))
    _await_syncs(uploads)
    if earlier := _earlier_equal(dataset, uploads):
        with suppress(JobFailure):  # Such as a lost file. Then it is computed after all.
            _copy(earlier, dataset, uploads, attempt)
            return
    listed_ids = read_listed_ids(dataset, attempt)
    by_id = Label.objects.select_related("source").in_bulk(dataset.label_ids)
    labels = [by_id[label_id] for label_id in dataset.label_ids]
    found, unused_weights = {}, {}
    for label in (each for each in labels if not each.is_derived):
        rows, columns = read_targets(label, dataset.files_of(label.source))
        found[label] = with_mask(dataset, label, rows)
        unused_weights[label] = unused_weight_column(label, columns)
    scan = Scan({}, None, 0, {})
    if dataset.event_source_ids or len(found) < len(labels):
        scan = scan_events(
            dataset,
            labels,
            found,
            lambda done: attempt.report_progress(done * _SCAN_SHARE),
            dataset.files_of,
        )
    found |= scan.targets

    targets, summaries = {}, []
    for label in labels:
        targets[label], summary = split_targets(dataset, label, found[label], listed_ids)
        if column := unused_weights.get(label):
            summary["unused_weight_column"] = storable(column)
        used = {*dataset.event_source_ids, label.source_id} & set(scan.changes)
        changes = [scan.changes[each] for each in used if scan.changes[each].height]
        if changes and (count := count_changed_since(changes, feature_keys(label, targets[label]))):
            summary["n_rows_corrected_since"] = count
        summaries.append(summary)
    manifest = {
        "created_at": rfc3339(dataset.created_at),
        "uploads": _pinned(uploads),
        "labels": summaries,
        "event_count": scan.event_count,
    }
    if findings := _findings(dataset, labels, scan):
        manifest["event_sources"] = findings
    with storage.drafts(dataset) as files:
        contents = Contents(dataset, targets, scan.features, files)
        with transaction.atomic():
            attempt.succeed(status=Dataset.Status.READY)
            contents.save(manifest)


def _pinned(uploads: list[Upload]) -> list[dict[str, str]]:
    return [{"upload_id": each.id, "fingerprint": each.fingerprint} for each in uploads]


def _earlier_equal(dataset: Dataset, uploads: list[Upload]) -> Dataset | None:
    """The build that it is like, unless a deletion or the passing of time could tell them apart."""
    earlier = Dataset.objects.filter(id=dataset.like_id, status=Dataset.Status.READY).first()
    if not (earlier and earlier.manifest) or earlier.has_immature_targets:
        return None
    ids = [earlier.id, *(each.id for each in uploads)]
    differences = (
        # A deletion that is still owed may have failed before it took a turn at rewriting.
        Part.objects.filter(Q(turn__gt=0) | Q(is_owed=True), subject_id__in=ids),
        Change.objects.filter(subject_id__in=ids),
        SourceFile.objects.filter(upload__in=ids, last_event_at__gt=earlier.created_at),
    )
    is_equal = (
        earlier.manifest["uploads"] == _pinned(uploads)
        and earlier.exported_at == dataset.exported_at
        and not any(each.exists() for each in differences)
    )
    return earlier if is_equal else None


def _copy(earlier: Dataset, dataset: Dataset, uploads: list[Upload], attempt: Attempt) -> None:
    """It gets files of its own, so that either build can be cut or purged without the other."""
    with storage.drafts(dataset) as files:

        def copied(key: str, fingerprint: str) -> str:
            stored = storage.StoredFile(key, fingerprint)
            with storage.open_verified(stored, owner_id=earlier.id) as content:
                return files.store(content).key

        targets = earlier.target_files.prefetch_related("occasions")
        keys = {each: copied(each.storage_key, each.file_fingerprint) for each in targets}
        features = earlier.features_fingerprint
        features_key = features and copied(earlier.features_key, features)
        with transaction.atomic():
            attempt.succeed(
                status=Dataset.Status.READY,
                fingerprint=earlier.fingerprint,
                manifest=(earlier.manifest or {}) | {"created_at": rfc3339(dataset.created_at)},
                features_key=features_key,
                features_fingerprint=features,
            )
            # No deletion can begin while this transaction lasts, but one may have come before it.
            if not _earlier_equal(dataset, uploads):
                raise JobFailure("inputs_changed", "The build changed while it was copied.")
            for file, key in keys.items():
                occasions = list(file.occasions.all())
                file.pk, file.dataset, file.storage_key = None, dataset, key
                file.save()
                Occasion.objects.bulk_create(
                    Occasion(target_file=file, key=each.key) for each in occasions
                )


def _findings(dataset: Dataset, labels: list[Label], scan: Scan) -> list[dict[str, Any]]:
    """For each source of events with something to tell, its doubtful and its corrected rows."""
    findings = []
    for source in Source.objects.filter(id__in=scan.changes).order_by("id"):
        named = [each.definition.get("event_types") for each in labels if each.source == source]
        types = [name for each in named for name in each] if all(named) else None
        doubts = doubts_of(source, dataset.files_of(source), types)
        if doubts or scan.changes[source.id].height:
            findings.append(
                {
                    "source_id": source.id,
                    "name": source.name,
                    "rows_in_doubt": [each.as_record() for each in doubts],
                    "n_rows_corrected": scan.changes[source.id].height,
                }
            )
    return findings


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

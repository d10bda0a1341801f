"""Storing what a build holds, with its fingerprints: at first, and again after an erasure."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cached_property
from typing import Any

import polars as pl
from django.db import transaction

from metrics_core.arrays import count
from tessera_core.canonical import fingerprint
from tessera_core.datasets.erasure import id_kind
from tessera_core.datasets.models import SPLITS, Dataset, Label, Occasion, TargetFile
from tessera_core.datasets.snapshots import Snapshot, in_split
from tessera_core.datasets.splits import count_by_split
from tessera_core.datasets.target_sets import TARGET_COLUMNS, fingerprint_columns
from tessera_core.entities.holders import Erased, Holder, Order
from tessera_core.entities.models import Change, Part
from tessera_core.entities.scope import IdKind
from tessera_core.entities.versions import original_fingerprint
from tessera_core.tables.id_order import ends_id
from tessera_core.uploads import storage
from tessera_core.uploads.frames import store_frame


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
        self._fingerprints: dict[tuple[object, ...], str] = {}
        with ThreadPoolExecutor(1) as beside:  # Hashing and writing need no common lock.
            contents = beside.submit(lambda: sorted(map(self._label_content, targets)))
            self._files = {label: store_frame(files, frame) for label, frame in targets.items()}
            self._features = None if features is None else store_frame(files, features)
            self._counts = _counts(list(targets.values()))
        self._keys = {label: self._keys_of(label, frame) for label, frame in targets.items()}
        self.fingerprint = fingerprint(
            {
                "entity_type": dataset.entity_type,
                "labels": contents.result(),
                "features": None
                if features is None
                else fingerprint([features.columns, fingerprint_columns(features)]),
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
        test = in_split(targets, "test").select(TARGET_COLUMNS)
        # A split by entity can be drawn again and again, so its train targets count as testable.
        is_temporal = self._dataset.split["method"] == "temporal"
        testable = test if is_temporal else targets.select(TARGET_COLUMNS)
        times = testable.select(pl.col("time").unique().sort())
        # By content too, so that defining the same label anew does not wipe the slate.
        occasions = [
            of_test := self._fingerprint(label, "test", test),
            of_test if testable.height == test.height else fingerprint_columns(testable),
            label.id + fingerprint_columns(times),
            self._recipe_of(label) + fingerprint_columns(times),
        ]
        return occasions[0], {
            fingerprint([self._dataset.environment_id, each]) for each in occasions
        }

    def _label_content(self, label: Label) -> str:
        parts = {split: in_split(self._targets[label], split) for split in SPLITS}
        by_split = (
            fingerprint([rows.columns, self._fingerprint(label, split, rows)])
            for split, rows in parts.items()
        )
        return fingerprint([label.task, label.sits_on_events, *by_split])

    def _fingerprint(self, label: Label, split: str, rows: pl.DataFrame) -> str:
        if (key := (label, split, *rows.columns)) not in self._fingerprints:
            self._fingerprints[key] = fingerprint_columns(rows)
        return self._fingerprints[key]

    def _recipe_of(self, label: Label) -> str:
        """The same when its files come again after a purge, whoever has been deleted since."""
        source = label.source
        files = sorted(map(original_fingerprint, self._dataset.uploads.filter(source_id=source.id)))
        # Weighing the same outcomes anew is another attempt on them.
        rule = {
            k: v for k, v in label.definition.items() if k not in ("weight_column", "worth_column")
        }
        terms = [rule | {"source_id": ""}, label.task, label.positive_value]
        return fingerprint([files, source.column_mapping, source.options, *terms])


class BuildHolder(Holder):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset.id)
        self._dataset = dataset

    @cached_property
    def kinds(self) -> list[IdKind]:
        return [id_kind(self._dataset)]

    @property
    def version(self) -> str:
        return self._dataset.fingerprint

    def scan(self, columns: tuple[str, ...], consume: Callable[[pl.Series], None]) -> None:
        for targets in self._targets().values():
            consume(targets["entity"])

    def erase(self, order: Order) -> None:
        """The build keeps its id and its `created_at`, and gets a new fingerprint."""
        dataset, before = self._dataset, self._targets()
        goes = pl.col("entity").is_in(order.found_anywhere)
        gone = [frame.filter(goes)["entity"] for frame in before.values()]
        if not (removed := sum(map(len, gone))):
            return
        after = {label: frame.filter(~goes) for label, frame in before.items()}
        features = Snapshot(dataset).all_features.filter(~goes) if dataset.features_key else None
        manifest = deepcopy(dataset.manifest or {})
        for counts, entities in zip(manifest["labels"], gone, strict=True):
            _count_as_deleted(counts, entities)
        with storage.drafts(dataset) as drafts:
            contents = Contents(dataset, after, features, drafts)
            with transaction.atomic():
                order.record(Erased(Part.Outcome.REWRITTEN, removed))
                contents.save(manifest)
                Change.objects.create(
                    subject_id=dataset.id,
                    before=dataset.fingerprint,
                    after=contents.fingerprint,
                    deletion=order.deletion,
                )
                if any(frame.filter(split="test").is_empty() for frame in after.values()):
                    failure = {
                        "reason": "no_test_targets",
                        "message": "Deletions left a label with no test target.",
                    }
                    Dataset.objects.filter(id=dataset.id).update(
                        status=Dataset.Status.FAILED, failure=failure
                    )
        dataset.refresh_from_db()

    def _targets(self) -> dict[Label, pl.DataFrame]:
        files, snapshot = self._dataset.target_files_by_label().values(), Snapshot(self._dataset)
        return {file.label: snapshot.all_targets(file) for file in files}


def _count_as_deleted(counts: dict[str, Any], entities: pl.Series) -> None:
    """`entities` has one for each target that goes."""
    if entities.is_empty():
        return
    if "n_deleted_targets" in counts or "n_deleted_entities" not in counts:
        counts["n_deleted_targets"] = counts.get("n_deleted_targets", 0) + len(entities)
    counts["n_deleted_entities"] = counts.get("n_deleted_entities", 0) + entities.n_unique()


def _counts(targets: list[pl.DataFrame]) -> dict[str, int]:
    """Each label's targets are distinct and in order, and labels mostly have the same ones."""
    first, *others = (frame.select("entity", "time") for frame in targets)
    if all(map(first.equals, others)):
        return {"entity_count": count(ends_id(first["entity"])), "row_count": first.height}
    moments = pl.concat([first, *others]).unique()
    return {"entity_count": moments["entity"].n_unique(), "row_count": moments.height}

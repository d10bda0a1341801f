"""A finished build's stored frames, and the table of them that users train a model on."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

import polars as pl

from tessera_core.datasets.models import Dataset, Label, TargetFile
from tessera_core.datasets.target_sets import (
    FEATURE_PREFIX,
    SLICE_PREFIX,
    WEIGHT,
    feature_keys,
    stored_name,
)
from tessera_core.uploads.frames import aligned, frame_parts, load_frame
from tessera_core.uploads.storage import StoredFile

_KEYS = ["entity", "cutoff", "time"]
_OF_WEIGHTS = "_weight"


class Snapshot:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def targets(self, file: TargetFile, split: str) -> pl.DataFrame:
        """One split's targets, followed by the label's other columns."""
        return in_split(self.all_targets(file), split)

    def all_targets(self, file: TargetFile) -> pl.DataFrame:
        stored = StoredFile(file.storage_key, file.file_fingerprint)
        return load_frame(stored, owner_id=self._dataset.id)

    def has_features(self, label: Label) -> bool:
        return bool(self._dataset.features_key or label.definition.get("feature_columns"))

    def features(self, label: Label, targets: pl.DataFrame) -> pl.DataFrame:
        """A row for each of these targets, or no columns when the label has no features."""
        return pl.DataFrame(
            [*self.event_features(feature_keys(label, targets)), *own_features(targets)]
        )

    def event_features(self, keys: pl.DataFrame) -> list[pl.Series]:
        if not self._dataset.features_key:
            return []
        places = self.all_features.select(keys.columns).with_row_index("place")
        rows = keys.join(places, on=keys.columns, how="left", maintain_order="left")["place"]
        if rows.has_nulls():
            raise ValueError("A target has no row in the feature view.")
        return self.all_features.drop(keys.columns)[rows].get_columns()

    @cached_property
    def all_features(self) -> pl.DataFrame:
        stored = StoredFile(self._dataset.features_key, self._dataset.features_fingerprint)
        return load_frame(stored, owner_id=self._dataset.id)


def in_split(targets: pl.DataFrame, split: str) -> pl.DataFrame:
    return targets.filter(split=split).drop("split")


def own_features(targets: pl.DataFrame) -> list[pl.Series]:
    return [column for column in targets if column.name.startswith(FEATURE_PREFIX)]


def slice_values(targets: pl.DataFrame, columns: Iterable[str]) -> dict[str, pl.Series]:
    """By column, each target's value as text, or null. One that the label lacks is left out."""
    names = {column: stored_name(SLICE_PREFIX, column) for column in columns}
    return {column: targets[name] for column, name in names.items() if name in targets}


class _Part(Snapshot):
    """What a snapshot has about a range of entities."""

    def __init__(
        self, dataset: Dataset, files: Collection[TargetFile], frames: list[pl.DataFrame]
    ) -> None:
        super().__init__(dataset)
        self._targets = dict(zip(files, frames, strict=False))
        if dataset.features_key:
            self.all_features = frames[-1]

    def all_targets(self, file: TargetFile) -> pl.DataFrame:
        return self._targets[file]


def targets_table(dataset: Dataset, split: str) -> Iterator[pl.DataFrame]:
    """A row for each entity and time that any label has in the split, in parts."""
    files = dataset.target_files_by_label()
    stored = [StoredFile(each.storage_key, each.file_fingerprint) for each in files.values()]
    if dataset.features_key:
        stored.append(StoredFile(dataset.features_key, dataset.features_fingerprint))
    for frames in aligned([frame_parts(each, owner_id=dataset.id) for each in stored], "entity"):
        yield _table_of(_Part(dataset, files.values(), frames), files, split)


def _table_of(snapshot: Snapshot, files: Mapping[str, TargetFile], split: str) -> pl.DataFrame:
    labels = [file.label for file in files.values()]
    by_label = []
    owners: dict[str, str] = {}
    for label in labels:
        targets = snapshot.targets(files[label.id], split)
        outcomes = [] if split == "test" else _for_training(label, targets)
        keys = feature_keys(label, targets).with_columns(targets["time"])
        features = [
            each
            if owners.setdefault(each.name, label.source_id) == label.source_id
            else each.alias(f"{each.name}_{label.source_id}")
            for each in own_features(targets)
        ]
        by_label.append(keys.hstack([*features, *outcomes]))

    # Labels that share a source's feature column have it once.
    stacked = pl.concat(by_label, how="diagonal_relaxed")
    rows = stacked.group_by(_KEYS).agg(pl.all().drop_nulls().first()).sort(_KEYS)
    wanted = {e.id + ending: e.name + ending for e in labels for ending in ("", _OF_WEIGHTS)}
    wanted = {key: name for key, name in wanted.items() if key in rows}
    table = pl.DataFrame(
        [
            rows["entity"].alias("entity_id"),
            rows["time"].alias("target_time"),
            *snapshot.event_features(rows.select("entity", "cutoff")),
            *rows.drop(*_KEYS, *wanted),
        ]
    )
    taken = [*table.columns, *(wanted | {label.id: label.name for label in labels}).values()]
    return table.hstack(
        [rows[key].alias(name if taken.count(name) == 1 else key) for key, name in wanted.items()]
    )


def _for_training(label: Label, targets: pl.DataFrame) -> list[pl.Series]:
    """Weights go with the outcomes, which they give away if rows were sampled by outcome."""
    values = targets["value"]
    outcomes = (values.cast(pl.Int8) if label.task == Label.Task.BINARY else values).alias(label.id)
    weights = [targets[WEIGHT].alias(label.id + _OF_WEIGHTS)] if label.weight_column else []
    return [outcomes, *weights]

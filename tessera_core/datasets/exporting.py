"""A build's targets and features, for training a model elsewhere."""

import polars as pl

from tessera_core.datasets.models import Dataset, Label
from tessera_core.datasets.snapshots import Snapshot, own_features
from tessera_core.datasets.target_sets import feature_keys

_KEYS = ["entity", "cutoff", "time"]


def targets_table(dataset: Dataset, split: str) -> pl.DataFrame:
    """A row for each entity and time that any label has in the split."""
    snapshot = Snapshot(dataset)
    files = dataset.target_files_by_label()
    labels = [file.label for file in files.values()]
    by_label = []
    owners: dict[str, str] = {}
    for label in labels:
        targets = snapshot.targets(files[label.id], split)
        outcomes = [] if split == "test" else [_outcomes(label, targets["value"])]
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
    outcomes = [rows[label.id] for label in labels if label.id in rows]
    table = pl.DataFrame(
        [
            rows["entity"].alias("entity_id"),
            rows["time"].alias("target_time"),
            *snapshot.event_features(rows.select("entity", "cutoff")),
            *rows.drop(*_KEYS, *dataset.label_ids, strict=False),
        ]
    )
    taken = [*table.columns, *(label.name for label in labels)]
    names = {label.id: label.name for label in labels if taken.count(label.name) == 1}
    return table.hstack([each.alias(names.get(each.name, each.name)) for each in outcomes])


def _outcomes(label: Label, values: pl.Series) -> pl.Series:
    return (values.cast(pl.Int8) if label.task == Label.Task.BINARY else values).alias(label.id)

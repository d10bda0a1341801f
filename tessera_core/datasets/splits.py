"""Which targets are masked out and why, and which split each of the others joins."""

from datetime import datetime, timedelta
from typing import Any

import polars as pl

from tessera_core.datasets.entity_hash import unit_hash
from tessera_core.datasets.erasure import deleted_before
from tessera_core.datasets.models import SPLITS, Dataset, Label
from tessera_core.datasets.target_sets import WEIGHT
from tessera_core.datasets.weighing import require_countable
from tessera_core.entities.rewriting import drop_deleted
from tessera_core.entities.tombstones import read_ids
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.tables.violations import UnusableFile

_TIME = pl.col("time")


def with_mask(dataset: Dataset, label: Label, targets: pl.DataFrame) -> pl.DataFrame:
    """Adds `masked`: the first reason that applies to a target, or null when it is kept."""
    bounds = (dataset.window or {}).get("time_range", {})
    outside = pl.lit(False)
    if "start" in bounds:
        outside |= datetime.fromisoformat(bounds["start"]) > _TIME
    if "end" in bounds:
        outside |= datetime.fromisoformat(bounds["end"]) < _TIME

    known_at = _TIME + timedelta(days=label.days_until_known)
    immature = known_at > dataset.created_at
    inactive = pl.lit(False)
    if label.is_derived:
        immature |= ~pl.col("observed")
        inactive = ~pl.col("active")
    unknown_to_training = pl.lit(False)
    if dataset.split["method"] == "temporal":
        test_from = datetime.fromisoformat(dataset.split["test_from"])
        unknown_to_training = (test_from > _TIME) & (known_at > test_from)

    masked = _first_that_applies(
        empty_value=pl.col("value").is_null(),
        zero_weight=pl.col(WEIGHT) == 0 if WEIGHT in targets else pl.lit(False),
        outside_time_range=outside,
        not_matured=immature,
        not_active=inactive,
        not_known_at_test_from=unknown_to_training,
    )
    return targets.with_columns(masked=masked).drop("observed", "active", strict=False)


def _first_that_applies(**cases: pl.Expr) -> pl.Expr:
    """Its name, or null."""
    return pl.coalesce(pl.when(applies).then(pl.lit(name)) for name, applies in cases.items())


def read_listed_ids(dataset: Dataset, attempt: Attempt) -> pl.Series | None:
    reading = dataset.listed_reading
    if reading is None:
        return None
    upload = dataset.uploads.get(id=dataset.split["upload_id"])
    drop_deleted(upload, reading, dataset.entity_type, attempt)
    try:
        return read_ids(upload, reading.name, dataset.entity_type).unique()
    except UnusableFile as error:
        raise JobFailure.of_file(error, details={"upload_id": upload.id}) from None


def split_targets(
    dataset: Dataset, label: Label, found: pl.DataFrame, listed_ids: pl.Series | None
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The targets that are not masked, each with its `split`, and the label's counts."""
    targets = found.filter(pl.col("masked").is_null()).drop("masked")
    targets = targets.with_columns(split=_split_of(dataset.split, targets, listed_ids))
    summary: dict[str, Any] = {
        "label": label.id,
        "n_targets": count_by_split(targets),
        "n_masked": _tally(found["masked"]),
        **deleted_before(dataset, label),
    }
    if listed_ids is not None:
        tested = targets.filter(split="test")["entity"].n_unique()
        summary["n_listed_without_target"] = len(listed_ids) - tested
    if found.is_empty():
        raise JobFailure(
            "no_test_targets",
            f"The label {label.name!r} has no target: its source has no rows, or no entity has an "
            "event before an anchor. Check those, and what its uploads skipped: a misspelt value "
            "in a condition leaves every row out.",
            details=summary,
        )
    if not summary["n_targets"]["test"]:
        masked = ", ".join(f"{count:,} {reason}" for reason, count in summary["n_masked"].items())
        rest = masked and f", and the rest masked ({masked})"
        raise JobFailure(
            "no_test_targets",
            f"The label {label.name!r} has no test target: of {found.height:,} targets, "
            f"{targets.height:,} are in other splits{rest}. "
            "Check the split, the time range, and when the outcomes mature.",
            details=summary,
        )
    if label.weight_column:
        require_countable(label, targets.filter(split="test")[WEIGHT])
    return targets, summary


def _split_of(
    split: dict[str, Any], targets: pl.DataFrame, listed_ids: pl.Series | None
) -> pl.Expr:
    is_val = pl.lit(False)
    if listed_ids is not None:
        is_test = pl.col("entity").is_in(listed_ids.implode())
    elif split["method"] == "temporal":
        is_test = datetime.fromisoformat(split["test_from"]) <= _TIME
    elif split["test"] == 1:
        is_test = pl.lit(True)  # Spares a preflight the time that numba takes to start.
    else:
        # Test comes first, so that moving the line between train and val leaves it alone.
        position = pl.lit(unit_hash(targets["entity"], split["seed"]))
        is_test = position < split["test"]
        is_val = position < split["test"] + split["val"]
    return _first_that_applies(test=is_test, val=is_val).fill_null("train")


def count_by_split(targets: pl.DataFrame) -> dict[str, int]:
    return dict.fromkeys(SPLITS, 0) | _tally(targets["split"])


def _tally(words: pl.Series) -> dict[str, int]:
    return dict(sorted(words.drop_nulls().value_counts().iter_rows()))

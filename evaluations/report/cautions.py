"""What the inputs alone give cause to say. The preflight and the report both say it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evaluations.arms import Arm, HoldOut
from protocols.criteria import MODEL_ARM
from tessera_core.datasets.doubts import in_words
from tessera_core.datasets.models import Dataset
from tessera_core.tables.violations import quoted
from tessera_core.wording import duration, listed, plural, share

SQUARED_ERRORS = ("r2", "rmse")
STALE_FACTOR = 2
STALE_BY_SECONDS = 86_400
_CLEAR_SHIFT = 0.05  # in the rate of positives, from the population to the sample
_FEWEST_STALE = 0.01  # of the targets


@dataclass(frozen=True)
class Caution:
    """The message continues "On the label, ..."."""

    reason: str
    message: str
    arm: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    starts_with_name: bool = False  # of its file, which keeps its case


def cautions(dataset: Dataset, hold_out: HoldOut, arms: Mapping[str, Arm]) -> Iterator[Caution]:
    yield from _of_the_build(dataset, hold_out.label.id)
    yield from _of_the_terms(hold_out)
    if hold_out.label.is_timeless:
        yield Caution(
            "point_in_time_not_checked",
            "the files have no times, so point in time was not checked. The verdict holds only if "
            "every score was computed before its outcome was known.",
        )
    if hold_out.label.numbers_rows:
        yield Caution(
            "rows_are_entities",
            "the table has no id column, so each row is an entity. If several rows can be about "
            "one person, name the id column: the intervals are too narrow without it.",
        )
    if hold_out.label.has_turns:
        yield Caution(
            "repeated_ids",
            "some ids have several rows and no times. Every row is graded, and an id's rows are "
            "one entity. On a list, one of them stands for it, chosen at random.",
        )
    ages = {
        key: np.where(arm.covered, arm.ages.to_numpy(), np.nan)
        for key, arm in arms.items()
        if arm.ages is not None
    }
    for key, arm in arms.items():
        for doubt in arm.doubts:
            yield Caution(doubt.reason, doubt.message, key, starts_with_name=doubt.starts_with_name)
        if key in ages and not any(doubt.reason == "late_scores" for doubt in arm.doubts):
            yield from _stale(key, arms, ages)
            yield from _graced(key, arm, ages[key])
        if key in ages and hold_out.task == "binary":
            yield from _fitted_to_the_sample(key, arm, hold_out)
        if key in ages and key != MODEL_ARM and hold_out.task == "binary" and arm.is_yes_or_no:
            yield Caution(
                "yes_or_no_scores",
                f"{arm.name} says yes or no, so it is a list and not a ranking, and almost "
                "any smooth score has a higher AUC. What counts is a list of the same length.",
                key,
                starts_with_name=True,
            )


def heavy_tail_in_words(metrics: Sequence[str]) -> str:
    return (
        "a few very large amounts decide any squared error, so a win on r2 or rmse can hardly be "
        f"proven. Judge by {listed([f'`{each}`' for each in metrics])}, which they sway far less."
    )


def counts_of(dataset: Dataset, label_id: str) -> dict[str, Any]:
    """The label's entry in the build's manifest."""
    labels: list[dict[str, Any]] = (dataset.manifest or {})["labels"]
    return next(each for each in labels if each["label"] == label_id)


def _of_the_terms(hold_out: HoldOut) -> Iterator[Caution]:
    if not (protocol := hold_out.protocol):
        return
    policy, weights = protocol.banding_policy, hold_out.weights
    counts_entities = policy.list_size or policy.alert_budget or protocol.terms.get("value_model")
    if weights is not None and counts_entities and (n_light := int((weights < 1).sum())):
        yield Caution(
            "weights_below_one",
            f"the weight is below 1 for {plural(n_light, 'target')}, so the weights may have been "
            "rescaled. The list's length and the money hold only if each weight is the number of "
            "entities that its row stands for.",
        )
    for column, place in hold_out.reference_groups.items():
        if place is None:
            yield Caution(
                "reference_group_not_found",
                f"the reference group for {quoted(column)} is not one of the groups that are large "
                "enough to show, so the largest stands in. Check how it is spelled.",
                facts={"column": column},
            )


def _of_the_build(dataset: Dataset, label_id: str) -> Iterator[Caution]:
    counts = counts_of(dataset, label_id)
    if entities := counts.get("n_deleted_entities"):
        targets = counts.get("n_deleted_targets")
        whom = f"{entities:,} {'entity' if entities == 1 else 'entities'}"
        removed = f"{plural(targets, 'target')} of {whom}" if targets else whom
        yield Caution(
            "deleted_targets",
            f"deletions have removed {removed}.",
            facts={"n_deleted_entities": entities, "n_deleted_targets": targets},
        )
    if column := counts.get("unused_weight_column"):
        yield Caution(
            "weights_not_used",
            f"the column {quoted(column)} is named like a sampling weight, but every row counted "
            "once. If the rows are a sample, name it as the weight: the verdict may differ.",
            facts={"column": column},
        )
    for source in (dataset.manifest or {}).get("event_sources", ()):
        if doubted := [each for each in source["rows_in_doubt"] if not each["is_answered"]]:
            rows = listed([*map(in_words, doubted)])
            yield Caution(
                "rows_in_doubt",
                f"the source {source['name']} counts as events {rows}. "
                "If those are no purchases, add the source again with a condition against them.",
            )
    if corrected := counts.get("n_rows_corrected_since"):
        yield Caution(
            "corrected_since",
            f"a later export has corrected {plural(corrected, 'row')} from before the targets. "
            "Outcomes take the corrections, and features keep what was known at the time.",
            facts={"n_rows_corrected_since": corrected},
        )


def _stale(key: str, arms: Mapping[str, Arm], ages: Mapping[str, Any]) -> Iterator[Caution]:
    """Against the file that is most often much fresher."""
    own = ages[key]
    staler = {
        other: own > np.maximum(STALE_FACTOR * age, age.clip(0) + STALE_BY_SECONDS)
        for other, age in ages.items()
    }
    other, rows = max(staler.items(), key=lambda pair: pair[1].sum())
    if rows.mean() >= _FEWEST_STALE:
        age, fresh = float(np.median(own[rows])), max(float(np.median(ages[other][rows])), 0)
        yield Caution(
            "stale_scores",
            f"the scores of {arms[key].name} are much older than those of {arms[other].name} for "
            f"{share(int(rows.sum()), len(rows))} of the targets: typically {duration(age)} old, "
            f"against {duration(fresh)}. Some of the difference between them may be freshness.",
            key,
            {"n_stale_targets": int(rows.sum()), "median_score_age_seconds": age},
        )


def _fitted_to_the_sample(key: str, arm: Arm, hold_out: HoldOut) -> Iterator[Caution]:
    """Such chances lose on calibration to any that allow for the sampling, however they rank."""
    metrics = hold_out.protocol.terms["metrics"] if hold_out.protocol else []
    if hold_out.weights is None or {"brier", "log_loss"}.isdisjoint(metrics):
        return
    if not (arm.covered.any() and arm.has_probabilities):
        return
    scores, outcomes, weights = (
        np.asarray(each)[arm.covered]
        for each in (arm.scores, hold_out.targets["value"], hold_out.weights)
    )
    errors = scores - outcomes
    gap, shift = (
        np.average(errors, weights=weights),
        outcomes.mean() - np.average(outcomes, weights=weights),
    )
    if abs(shift) > _CLEAR_SHIFT and abs(gap) > max(2 * abs(errors.mean()), abs(shift) / 4):
        yield Caution(
            "calibrated_to_the_sample",
            f"{arm.name} suits the sample's rate of positives, and not the weighted one, so almost "
            "any score beats it on brier and log_loss. Correct it for the sampling first.",
            key,
            starts_with_name=True,
        )


def _graced(key: str, arm: Arm, ages: Any) -> Iterator[Caution]:
    if count := int((ages < 0).sum()):
        yield Caution(
            "scores_after_targets",
            f"{plural(count, 'target')} took a score of {arm.name} that is dated up to "
            f"{duration(-float(np.nanmin(ages)))} later, as its grace allows. The verdict holds "
            "only if those scores saw nothing of their outcomes.",
            key,
            {"n_targets": count},
        )

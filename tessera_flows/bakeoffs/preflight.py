"""What would stand in the way of a verdict, in words and in numbers.

The criteria go through the run's own guards, and nothing here decides them a second time. Only why
one is not judged comes out, as an error, and never a result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec.structs import asdict

from evaluations.aligning import Alignment, align_each
from evaluations.arms import DEVIANCE, Arm, HoldOut
from evaluations.checks import Trainer
from evaluations.grading import grade_label
from evaluations.inputs import Inputs
from evaluations.report.cautions import SQUARED_ERRORS, cautions, counts_of, heavy_tail_in_words
from evaluations.report.criteria import criteria_of
from evaluations.report.measurements import weighting
from evaluations.report.schema import Criterion
from evaluations.report.verdict import with_safeguards
from evaluations.report.wording import (
    check_name,
    is_unjudged,
    masked_in_words,
    slice_in_words,
    weighting_in_words,
)
from evaluations.runtime import Workload, require_within_budget
from evaluations.score_doubts import guard_remedies
from evaluations.services import require_scores_for
from metrics_core.guards import MIN_ENTITIES
from metrics_core.ranking import rank
from protocols.criteria import MODEL_ARM
from protocols.models import Protocol
from tessera_core.datasets.snapshots import Snapshot, in_split
from tessera_core.jobs.failures import JobFailure
from tessera_core.learners import CHECKS
from tessera_core.tables.id_order import ends_id, in_id_order, places_among
from tessera_core.wording import duration, explain, listed, plural, share
from tessera_flows.bakeoffs.declarations import Finding, Severity

_POOR_OVERLAP = 0.9
_SPELLINGS = {
    "case": pl.element().str.to_lowercase(),
    "leading zeros": pl.element().str.strip_chars_start("0"),
}
# The check that a criterion's reason falls under, where that is not the reason itself.
_CHECKS = {
    **dict.fromkeys(["low_coverage", "no_covered_targets"], "coverage"),
    **dict.fromkeys(["insufficient_support", "list_covers_everyone", "constant_target"], "support"),
    **dict.fromkeys(
        ["no_positive_targets", "no_negative_targets", "no_positive_entities"], "support"
    ),
    **dict.fromkeys(
        ["no_features", "insufficient_label_support", "openmp_missing"], "reference_checks"
    ),
    "slice_too_thin": "slice_support",
}


def fault(failure: JobFailure) -> Finding:
    facts = {key: each for key, each in failure.record.items() if key != "remedies"}
    details = facts.pop("details", {})
    return Finding(
        facts.pop("reason"),
        "error",
        facts.pop("message"),
        details.get("file"),
        facts=facts | details,
        remedies=failure.remedies,
    )


def preflight(
    inputs: Inputs, noting_faults: Callable[[], AbstractContextManager[None]]
) -> Iterator[Finding]:
    """A fault in one file or label is noted, and the others are still looked at."""
    snapshot = Snapshot(inputs.dataset)
    with noting_faults():
        require_within_budget(Workload.of(inputs))
    hold_outs, with_a_target = [], {}
    for file in inputs.target_files:
        with noting_faults():
            for model in inputs.models:
                require_scores_for(model, file.label)
            targets = snapshot.all_targets(file)
            hold_outs.append(HoldOut.of(file, in_split(targets, "test"), inputs))
            with_a_target[file.label_id] = _distinct(targets["entity"])
    aligned = {
        score_file.id: align_each(score_file, hold_outs, is_model=score_file in inputs.models)
        for score_file in inputs.all_score_files
        if not score_file.failure
    }
    for hold_out in hold_outs:
        with noting_faults():
            known = with_a_target[hold_out.label.id]
            yield from _of_label(inputs, snapshot, hold_out, aligned, known)


def _of_label(
    inputs: Inputs,
    snapshot: Snapshot,
    hold_out: HoldOut,
    aligned: Mapping[str, Alignment],
    known: pl.Series,
) -> Iterator[Finding]:
    """`aligned` are by the files' ids."""
    assert inputs.protocol
    label, names = hold_out.label, {each.id: each.name for each in inputs.all_score_files}
    arms = {key: each.arms[label.id] for key, each in aligned.items() if label.id in each.arms}
    for key, each in aligned.items():
        if unfit := each.refusals.get(label.id):
            yield replace(fault(unfit), file=names[key], label=label.name)
    about = LabelFindings(inputs, hold_out, arms)
    for key, each in aligned.items():
        if key in arms or label.id in each.refusals:
            yield about.overlap(names[key], _distinct(each.entities.drop_nulls()), known)
    comparators = {key: arms[key] for key in inputs.comparator_ids if key in arms}
    trainer = Trainer(snapshot, hold_out)
    checks = trainer.arms(inputs.protocol.terms["reference_checks"])
    found: list[Finding] = []
    for model in [arms.get(each.id) for each in inputs.models] or [None]:
        files = ({MODEL_ARM: model} if model else {}) | comparators
        unjudged = _unjudged(inputs, hold_out, files | checks, trainer.skipped)
        findings = LabelFindings(inputs, hold_out, files).all(unjudged)
        found += [each for each in findings if each not in found]
    yield from found


def _distinct(ids: pl.Series) -> pl.Series:
    """In order, as they mostly come, which spares hashing them."""
    ordered = ids if ids.is_sorted() else in_id_order(ids)[1]
    return ordered.filter(ends_id(ordered))


def _unjudged(
    inputs: Inputs, hold_out: HoldOut, arms: dict[str, Arm], skipped: Mapping[str, str]
) -> list[Criterion]:
    """The criteria that the run would not judge, but for those of files that are refused."""
    assert inputs.protocol
    if inputs.model and MODEL_ARM not in arms:
        arms = arms | {MODEL_ARM: _stand_in(hold_out)}
    graded = grade_label(inputs, hold_out, arms, only=inputs.protocol.terms["metrics"])
    found = criteria_of(inputs, hold_out.label, graded, skipped)
    criteria, _ = with_safeguards(inputs.protocol, found)
    return [each for each in criteria if is_unjudged(each) and each.arm in {*arms, *skipped}]


def _stand_in(hold_out: HoldOut) -> Arm:
    """For a model that is refused, so that what else stands in the way is found as well."""
    targets = hold_out.targets
    even = np.full(targets.height, 0.5)
    classes = targets["value"].unique() if hold_out.task == "multiclass" else ()
    scores = dict.fromkeys(classes, even) or even
    return Arm(MODEL_ARM, targets.select("entity", "time"), scores, direction_declared=True)


class LabelFindings:
    def __init__(self, inputs: Inputs, hold_out: HoldOut, arms: Mapping[str, Arm]) -> None:
        """`arms` are those of the score files."""
        self._hold_out = hold_out
        self._dataset = inputs.dataset
        self._protocol = cast(Protocol, inputs.protocol)
        self._arms = arms

    def all(self, unjudged: Sequence[Criterion]) -> list[Finding]:
        """An error takes in the finding that gives its numbers."""
        found = [*self._targets(), *self._heavy_tail(), *self._cautions()]
        for arm in self._arms.values():
            found += self._of_file(arm)
        for error in self._errors(unjudged):
            alike = (place for place, each in enumerate(found) if _subject(each) == _subject(error))
            if (place := next(alike, None)) is None:
                found.append(error)
            else:
                found[place] = replace(
                    error,
                    message=f"{found[place].message} {error.message}".strip(),
                    facts=found[place].facts | error.facts,
                )
        return found

    def overlap(self, file: str, ids: pl.Series, known: pl.Series) -> Finding:
        shared = int((places_among(ids, known) >= 0).sum())
        words = f"{shared:,} of its {len(ids):,} ids are among the {len(known):,} with a target."
        is_poor = shared < _POOR_OVERLAP * min(len(ids), len(known))
        cause = _spelling_that_explains(ids, known, shared) if is_poor else None
        if cause:
            words += (
                f" Most of the others differ only in {cause}. Export both files with the same ids."
            )
        return self._finding(
            "id_overlap", is_poor, words, file, n_ids=len(ids), n_shared=shared, differ_by=cause
        )

    def _targets(self) -> Iterator[Finding]:
        counts = counts_of(self._dataset, self._hold_out.label.id)
        masked = counts["n_masked"]
        words = f"It leaves out {masked_in_words(masked)}." if masked else "No target is left out."
        check = "immature_targets" if "not_matured" in masked else "masked_targets"
        if masked or not counts.get("n_deleted_entities"):
            # Those who had already left, or who weigh nothing, are left out on purpose.
            yield self._finding(
                check, bool(set(masked) - {"not_active", "zero_weight"}), words, n_masked=masked
            )
        if missing := counts.get("n_listed_without_target"):
            words = f"{missing:,} of the test ids have no target."
            yield self._finding("test_ids", True, words, n_listed_without_target=missing)
        yield self._support(None)
        if weights := weighting(self._hold_out):
            words = f"It is {weighting_in_words(weights, int(self._hold_out.is_latest.sum()))}"
            is_thin = weights.effective_entities < MIN_ENTITIES
            yield self._finding("weights", is_thin, words, **asdict(weights))
        rules = (each.rule for each in self._protocol.requirements(self._hold_out.label.id))
        for part in dict.fromkeys(rule.slice for rule in rules):
            if part and part.column in self._hold_out.slices:
                inside = self._hold_out.rows_in(part)
                count = self._hold_out.targets["entity"].filter(inside).n_unique()
                words = f"A rule is about the {count:,} entities {slice_in_words(part)}."
                facts: dict[str, Any] = {"n_entities": count, "slice": slice_in_words(part)}
                yield self._finding("slice_support", count < MIN_ENTITIES, words, **facts)

    def _heavy_tail(self) -> Iterator[Finding]:
        """Its `metrics` are those that the files allow, for the terms page to begin with."""
        if not (metrics := self._hold_out.metrics_for_its_tail):
            return
        words = heavy_tail_in_words(metrics)
        unfit = [arm.name for arm in self._arms.values() if self._lacks_deviance(arm)]
        if unfit and DEVIANCE in metrics:
            metrics = [each for each in metrics if each != DEVIANCE]
            words += (
                f" But `{DEVIANCE}` needs forecasts above 0, which {listed(unfit)} must first get."
            )
        warns = not set(self._protocol.terms["metrics"]).isdisjoint(SQUARED_ERRORS)
        yield self._finding("heavy_tail", warns, words[0].upper() + words[1:], metrics=metrics)

    def _cautions(self) -> Iterator[Finding]:
        for each in cautions(self._dataset, self._hold_out, self._arms):
            file = self._arms[each.arm].name if each.arm else None
            first = each.message[0] if each.starts_with_name else each.message[0].upper()
            yield self._finding(each.reason, True, first + each.message[1:], file, **each.facts)

    def _of_file(self, arm: Arm) -> Iterator[Finding]:
        if not self._hold_out.label.is_timeless:
            yield self._finding("point_in_time_violation", False, "No row would leak.", arm.name)
        covered, total = int(arm.covered.sum()), len(arm.covered)
        words = f"It covers {covered:,} of the {total:,} test targets ({share(covered, total)})."
        age = None if self._hold_out.label.is_timeless else arm.median_age_seconds
        if age is not None:
            words += f" Its scores are typically {duration(age)} old."
        if unused := (arm.n_rows_unused or 0) + (arm.n_rows_set_aside or 0):
            words += f" It has {plural(unused, 'row')} of tested entities that no target takes."
        facts = {"n_covered": covered, "n_targets": total, "median_score_age_seconds": age}
        yield self._finding("coverage", covered < total, words, arm.name, **facts)
        if 0 < covered < total:
            yield self._support(arm)
        if self._hold_out.task == "binary" and self._protocol.banding_policy.min_scores:
            yield from self._bands(arm)

    def _errors(self, unjudged: Sequence[Criterion]) -> Iterator[Finding]:
        """One for each reason, and each file or thin slice that it is about."""
        groups: dict[tuple[str, str | None, str | None], list[Criterion]] = {}
        for each in unjudged:
            thin = each.slice if each.reason == "slice_too_thin" else None
            part = slice_in_words(thin) if thin else None
            groups.setdefault((str(each.reason), self._to_blame(each), part), []).append(each)
        for (reason, key, part), criteria in groups.items():
            arm = self._arms[key] if key else None
            doubts = [each for each in arm.doubts if each.reason == reason] if arm else []
            metrics = listed(list(dict.fromkeys(map(_title, criteria))))
            rivals = listed(list(dict.fromkeys(self._name_of(each.arm) for each in criteria)))
            words = f"No verdict on {metrics} against {rivals}."
            error = self._finding(
                _CHECKS.get(reason, reason),
                True,
                words if doubts else f"{words} {explain(reason)}",
                arm.name if arm else None,
                reason=reason,
                **({"slice": part} if part else {}),
            )
            remedies = [remedy for each in doubts for remedy in each.remedies]
            remedies += guard_remedies(arm, reason) if arm else []
            yield replace(error, severity="error", remedies=remedies)
        for arm in self._arms.values():
            # A criterion gives only its first reason, but all of a file's needs are told at once.
            blamed = {reason for reason, key, _ in groups if key and self._arms[key] is arm}
            for doubt in (each for each in arm.doubts if each.reason not in blamed):
                error = self._finding(doubt.reason, True, "", arm.name, reason=doubt.reason)
                yield replace(error, severity="error", remedies=doubt.remedies)

    def _to_blame(self, criterion: Criterion) -> str | None:
        """The score file's arm, if one is the cause."""
        reason = criterion.reason
        pair = {key: self._arms[key] for key in (criterion.arm, MODEL_ARM) if key in self._arms}
        for key, arm in pair.items():
            if any(doubt.reason == reason for doubt in arm.doubts):
                return key
            if reason == "scores_not_probabilities" and not arm.has_probabilities:
                return key
            if reason == "forecasts_not_positive" and self._lacks_deviance(arm):
                return key
        rival = pair.get(criterion.arm)
        is_about_targets = _CHECKS.get(str(reason)) in ("support", "slice_support")
        return criterion.arm if rival and not (is_about_targets and rival.covered.all()) else None

    def _lacks_deviance(self, arm: Arm) -> bool:
        forecasts, outcomes = np.asarray(arm.scores), self._hold_out.targets["value"].to_numpy()
        return bool(np.where(outcomes > 0, forecasts <= 0, forecasts < 0).any())

    def _name_of(self, arm: str) -> str:
        return check_name(arm) if arm in CHECKS else self._arms[arm].name

    def _support(self, arm: Arm | None) -> Finding:
        """Of all the targets, or of those that the arm covers."""
        targets = self._hold_out.targets.filter(arm.covered if arm else True)
        entities = targets["entity"].n_unique()
        words, fewest = f"{targets.height:,} test targets of {entities:,} entities", entities
        if self._hold_out.task != "regression":
            by_class = targets.group_by("value").agg(pl.col("entity").n_unique())["entity"]
            fewest = min(by_class.to_list()) if len(by_class) > 1 else 0
            words += f", {fewest:,} of them with the rarest outcome"
        words = f"{arm.name} is judged on {words}." if arm else f"{words}."
        return self._finding(
            "support",
            fewest < MIN_ENTITIES,
            words + (f" A verdict needs {MIN_ENTITIES}." if fewest < MIN_ENTITIES else ""),
            arm.name if arm else None,
            n_targets=targets.height,
            n_entities=entities,
            n_in_smallest_class=fewest,
            task=self._hold_out.task,
        )

    def _bands(self, arm: Arm) -> Iterator[Finding]:
        rows, weights = arm.covered & self._hold_out.is_latest, self._hold_out.weights
        scores = np.asarray(arm.scores)[rows]
        if not len(scores):
            return
        ranked = rank(scores, self._protocol.banding_policy)
        copies = None if weights is None else weights.to_numpy()[rows][ranked.order]
        sizes = (
            np.ceil(np.bincount(ranked.band, copies, len(ranked.band_names))).astype(int).tolist()
        )
        counts = dict(zip(ranked.band_names, sizes, strict=True))
        *bands, unbanded = counts
        empty = [band for band in bands if not counts[band]]
        problems = [f"leaves {listed(empty)} empty"] if empty else []
        if counts[unbanded]:
            problems.append(f"puts {counts[unbanded]:,} entities below every band")
        words = f"Its scores run from {scores.min():g} to {scores.max():g}"
        words += (
            f", which {listed(problems)}. Bands by `top_fraction` suit any range."
            if problems
            else ", and fill every band."
        )
        yield self._finding("bands", bool(problems), words, arm.name, counts=counts)

    def _finding(
        self, check: str, warns: bool, message: str, file: str | None = None, **facts: Any
    ) -> Finding:
        severity: Severity = "warning" if warns else "ok"
        return Finding(check, severity, message, file, self._hold_out.label.name, facts)


def _subject(finding: Finding) -> tuple[object, ...]:
    return finding.check, finding.file, finding.facts.get("slice")


def _title(criterion: Criterion) -> str:
    part = criterion.slice
    return f"{criterion.metric} {slice_in_words(part)}" if part else criterion.metric


def _spelling_that_explains(ids: pl.Series, known: pl.Series, shared: int) -> str | None:
    """The difference in spelling, if any, behind most of the ids that failed to match."""
    could_match = min(len(ids), len(known)) - shared
    for causes in (["case"], ["leading zeros"], list(_SPELLINGS)):
        ours, theirs = ids.implode(), known.implode()
        for cause in causes:
            ours, theirs = ours.list.eval(_SPELLINGS[cause]), theirs.list.eval(_SPELLINGS[cause])
        if 2 * (int(ours.explode().is_in(theirs).sum()) - shared) > could_match:
            return listed(causes)
    return None

"""The preflight's checks on one label, each in words and in numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from comparators.models import ScoreFile
from comparators.scores import Scores
from evaluations.arms import Arm, HoldOut, UnfitScores, arm_of, require_full_coverage
from evaluations.bakeoffs.files import File
from evaluations.report.warnings import is_staler
from evaluations.report.wording import duration, listed, masked_in_words, share, slice_in_words
from foundation.jobs.failures import JobFailure
from metrics_core.guards import MIN_ENTITIES
from metrics_core.ranking import rank
from metrics_core.registry import find_metric
from protocols.banding import banding_policy
from protocols.models import Protocol

Severity = Literal["ok", "warning", "error"]

_POOR_OVERLAP = 0.9
_SPELLINGS = {
    "case": pl.element().str.to_lowercase(),
    "leading zeros": pl.element().str.strip_chars_start("0"),
}


@dataclass(frozen=True)
class Finding:
    check: str
    severity: Severity
    message: str
    file: str | None = None
    label: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def fault(failure: JobFailure) -> Finding:
    facts = dict(failure.record)
    details = facts.pop("details", {})
    return Finding(
        facts.pop("reason"),
        "error",
        facts.pop("message"),
        details.get("file"),
        facts=facts | details,
    )


class LabelChecks:
    def __init__(self, hold_out: HoldOut, protocol: Protocol) -> None:
        self._hold_out = hold_out
        self._protocol = protocol
        self._policy = banding_policy(protocol.banding_policy)
        self._is_latest = hold_out.targets["entity"].is_last_distinct()

    def targets(self, counts: dict[str, Any], *, has_features: bool) -> Iterator[Finding]:
        masked = counts["n_masked"]
        words = f"It leaves out {masked_in_words(masked)}." if masked else "No target is left out."
        check = "immature_targets" if "not_matured" in masked else "masked_targets"
        yield self._finding(check, bool(masked), words, n_masked=masked)
        if self._hold_out.label.is_timeless:
            words = "The files have no times, so nothing can show whether a score saw its outcome."
            yield self._finding("point_in_time_not_checked", True, words)
        if self._protocol.reference_checks and not (has_features and counts["n_targets"]["train"]):
            words = "The reference checks need features and a train split, and would be skipped."
            yield self._error("reference_checks", words)
        if missing := counts.get("n_listed_without_target"):
            words = f"{missing:,} of the test ids have no target."
            yield self._finding("test_ids", True, words, n_listed_without_target=missing)
        yield self._support()
        yield from self._ruled_slices()

    def score_files(
        self, files: Sequence[tuple[File, ScoreFile, Scores]], known_ids: pl.Series
    ) -> Iterator[Finding]:
        arms: dict[File, Arm] = {}
        is_timed = not self._hold_out.label.is_timeless
        for file, score_file, scores in files:
            yield self._overlap(file, scores.keys["entity"].drop_nulls().unique(), known_ids)
            try:
                arms[file] = arm = arm_of(score_file, scores, self._hold_out)
                if is_timed:
                    yield self._finding(
                        "point_in_time_violation", False, "No row would leak.", file
                    )
                if file.part == "model":
                    require_full_coverage(score_file, arm, self._hold_out)
            except UnfitScores as unfit:
                yield replace(fault(unfit), file=file.name, label=self._hold_out.label.name)
                continue
            yield self._coverage(file, arm)
            if self._hold_out.task == "binary" and self._policy.min_scores:
                yield from self._bands(file, arm)
            yield from self._probabilities(file, arm)
        if is_timed:
            yield from self._staleness(arms)

    def _support(self) -> Finding:
        targets = self._hold_out.targets
        entities = int(self._is_latest.sum())
        words, fewest = f"{targets.height:,} test targets of {entities:,} entities", entities
        if self._hold_out.task != "regression":
            by_class = targets.group_by("value").agg(pl.col("entity").n_unique())["entity"]
            fewest = min(by_class.to_list()) if len(by_class) > 1 else 0
            words += f", {fewest:,} of them with the rarest outcome"
        facts: dict[str, Any] = {
            "n_targets": targets.height,
            "n_entities": entities,
            "n_in_smallest_class": fewest,
            "task": self._hold_out.task,
        }
        problems = [f" A verdict needs {MIN_ENTITIES}."] if fewest < MIN_ENTITIES else []
        for metric in map(find_metric, self._protocol.metrics):
            everyone = {"n_covered": entities, "n_entities": entities}
            if metric.top and self._policy.n_top(metric.top.size, **everyone) == entities:
                problems.append(
                    f" The list of {metric.name} would hold everyone, and not be judged."
                )
        severity: Severity = "error" if problems else "ok"
        return Finding(
            "support",
            severity,
            f"{words}.{''.join(problems)}",
            None,
            self._hold_out.label.name,
            facts,
        )

    def _ruled_slices(self) -> Iterator[Finding]:
        rules = (each.rule for each in self._protocol.requirements(self._hold_out.label.id))
        for part in dict.fromkeys(rule.slice for rule in rules):
            if part and part.column in self._hold_out.slices:
                inside = self._hold_out.slices[part.column] == part.value
                count = self._hold_out.targets["entity"].filter(inside).n_unique()
                words = f"A rule is about the {count:,} entities {slice_in_words(part)}."
                if count < MIN_ENTITIES:
                    words += f" It needs {MIN_ENTITIES}. Check that the file spells it so."
                    yield self._error("slice_support", words, n_entities=count)
                else:
                    yield self._finding("slice_support", False, words, n_entities=count)

    def _probabilities(self, file: File, arm: Arm) -> Iterator[Finding]:
        needing = [name for name in ("brier", "log_loss") if name in self._protocol.metrics]
        if needing and self._hold_out.task == "binary":
            scores = np.asarray(arm.scores)[arm.covered]
            if ((scores < 0) | (scores > 1)).any():
                words = f"Its scores are not all from 0 to 1, as {listed(needing)} needs."
                yield self._error("scores_not_probabilities", words, file)

    def _overlap(self, file: File, ids: pl.Series, known: pl.Series) -> Finding:
        shared = int(ids.is_in(known.implode()).sum())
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

    def _coverage(self, file: File, arm: Arm) -> Finding:
        covered, total = int(arm.covered.sum()), len(arm.covered)
        words = f"It covers {covered:,} of the {total:,} test targets ({share(covered, total)})."
        severity: Severity = "warning" if covered < total else "ok"
        if not covered or covered < self._protocol.min_coverage * total:
            severity, words = "error", f"{words} That is too few for it to be judged."
        facts = {"n_covered": covered, "n_targets": total}
        return Finding("coverage", severity, words, file.name, self._hold_out.label.name, facts)

    def _bands(self, file: File, arm: Arm) -> Iterator[Finding]:
        scores = np.asarray(arm.scores)[arm.covered & self._is_latest.to_numpy()]
        if not len(scores):
            return
        ranked = rank(scores, self._policy)
        counts = dict(
            zip(
                ranked.band_names,
                np.bincount(ranked.band, minlength=len(ranked.band_names)).tolist(),
                strict=True,
            )
        )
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
        yield self._finding("bands", bool(problems), words, file, counts=counts)

    def _staleness(self, arms: dict[File, Arm]) -> Iterator[Finding]:
        ages = {
            file: age for file, arm in arms.items() if (age := arm.median_age_seconds) is not None
        }
        for file, age in ages.items():
            stale = is_staler(age, min(ages.values()))
            words = f"Its scores are typically {duration(age)} old."
            words += " Another file's are much fresher." if stale else ""
            yield self._finding("stale_scores", stale, words, file, median_score_age_seconds=age)

    def _error(self, check: str, message: str, file: File | None = None, **facts: Any) -> Finding:
        return replace(self._finding(check, True, message, file, **facts), severity="error")

    def _finding(
        self, check: str, warns: bool, message: str, file: File | None = None, **facts: Any
    ) -> Finding:
        name = file.name if file else None
        return Finding(
            check, "warning" if warns else "ok", message, name, self._hold_out.label.name, facts
        )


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

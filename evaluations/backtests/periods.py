"""Grades one period as an evaluation would, and keeps what pooling needs of it."""

from collections import defaultdict

import msgspec
import polars as pl

from evaluations.backtests.schema import PeriodReport
from evaluations.backtests.timeline import KnownAtOrigin, Span, Timeline
from evaluations.checks import Trainer
from evaluations.grading import Contest, GradedLabel, grade_label
from evaluations.report.criteria import criteria_of
from evaluations.report.measurements import label_basis
from evaluations.report.schema import Criterion, LabelBasis, Warning
from evaluations.report.verdict import overall_of, with_safeguards
from evaluations.report.warnings import label_warnings
from metrics_core import Grading
from metrics_core.periods import Contribution, PeriodQuestion, contributions
from protocols.rules import Slice
from tessera_core.canonical import short_rfc3339

NO_TARGETS = "no_targets_in_period"


class PeriodEntry(msgspec.Struct):
    """One criterion in one period."""

    criterion: Criterion
    n_covered: int = 0  # of the targets that it is about
    contribution: Contribution | None = None


class PeriodResult(msgspec.Struct):
    labels: list[LabelBasis] = []
    entries: list[PeriodEntry] = []
    warnings: list[Warning] = []

    def report(self, timeline: Timeline, span: Span) -> PeriodReport:
        assert timeline.inputs.protocol
        found = [entry.criterion for entry in self.entries]
        criteria, _ = with_safeguards(timeline.inputs.protocol, found)
        return PeriodReport(
            origin=short_rfc3339(span.origin),
            until=short_rfc3339(span.until) if span.until else None,
            overall=overall_of(timeline.inputs, criteria),
            labels=self.labels,
            criteria=criteria,
            warnings=self.warnings,
        )


def grade_period(timeline: Timeline, span: Span) -> PeriodResult:
    inputs, result = timeline.inputs, PeriodResult()
    assert inputs.protocol
    for whole in timeline.hold_outs:
        part = timeline.cut(whole, span)
        if part is None:
            absent = dict.fromkeys([*inputs.comparator_ids, *inputs.checks], NO_TARGETS)
            result.entries += map(PeriodEntry, criteria_of(inputs, whole.label, None, absent))
            continue
        hold_out, files, candidates = part
        trainer = Trainer(KnownAtOrigin(inputs.dataset, timeline.snapshot, span), hold_out)
        checks = trainer.arms(inputs.protocol.terms["reference_checks"])
        contest = Contest.among(inputs, hold_out, candidates, files | checks)
        graded = grade_label(inputs, hold_out, files | checks, contest=contest)
        criteria = criteria_of(inputs, whole.label, graded, timeline.files.absent | trainer.skipped)
        result.labels.append(label_basis(hold_out))
        result.entries += _entries(graded, criteria, _entities(whole.targets))
        result.warnings += label_warnings(inputs, graded)
    return result


def _entries(
    graded: GradedLabel, criteria: list[Criterion], everyone: pl.Series
) -> list[PeriodEntry]:
    entries = [PeriodEntry(criterion) for criterion in criteria]
    groups: dict[tuple[Grading, Slice | None], list[PeriodEntry]] = defaultdict(list)
    for entry in entries:
        criterion, part = entry.criterion, entry.criterion.slice
        if criterion.arm_value is not None and (grading := graded.within(part, criterion.metric)):
            groups[grading, part].append(entry)

    for (grading, part), group in groups.items():
        questions = [
            PeriodQuestion(graded.candidate, each.arm, each.metric, each.of_class)
            for each in (entry.criterion for entry in group)
        ]
        rows = graded.hold_out.rows_in(part)
        numbers = everyone.search_sorted(_entities(graded.hold_out.targets.filter(rows))).to_numpy()
        made = contributions(grading, questions, entities=numbers, n_entities=len(everyone))
        for entry, contribution in zip(group, made, strict=True):
            entry.contribution = contribution
            entry.n_covered = int(graded.arms[entry.criterion.arm].covered[rows].sum())
    return entries


def _entities(targets: pl.DataFrame) -> pl.Series:
    """Each once, in the order of the targets, which is that of their ids."""
    entities = targets["entity"]
    return entities.filter(entities.ne_missing(entities.shift()))

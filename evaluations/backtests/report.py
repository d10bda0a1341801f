"""From a backtest's graded periods to its report."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, cast

from msgspec.structs import asdict, replace

from evaluations.backtests.periods import NO_TARGETS, PeriodEntry, PeriodResult
from evaluations.backtests.schema import (
    BacktestReport,
    PeriodReport,
    PooledCriterion,
    PooledVerdict,
    identity_of,
)
from evaluations.backtests.sections import day, extent
from evaluations.backtests.timeline import Timeline
from evaluations.inputs import Inputs
from evaluations.report.basis import basis_of
from evaluations.report.criteria import as_bar, blank, judged
from evaluations.report.schema import Criterion, Warning
from evaluations.report.verdict import headline, overall_of, with_safeguards
from evaluations.report.wording import arm_names, is_unjudged
from metrics_core.periods import pooled_difference, pooled_reference
from metrics_core.registry import NOT_A_LIST
from tessera_core.learners import CHECKS
from tessera_core.wording import IN_A_PERIOD, explain, listed

# Why a period can be left out. None depends on the model's scores, so it cannot pick its periods.
_TOO_LITTLE_DATA = {
    *(NO_TARGETS, "no_covered_targets", "low_coverage", "insufficient_support", "slice_too_thin"),
    *("no_positive_targets", "no_negative_targets", "no_positive_entities", "constant_target"),
    *("no_time_with_both_classes", "insufficient_label_support", "no_value_to_capture", NOT_A_LIST),
}


def backtest_report(
    backtest_id: str, timeline: Timeline, results: list[PeriodResult]
) -> BacktestReport:
    inputs = timeline.inputs
    assert inputs.protocol
    periods = [
        result.report(timeline, span) for result, span in zip(results, timeline.spans, strict=True)
    ]
    by_origin = {period.origin: result for period, result in zip(periods, results, strict=True)}
    criteria, losses = with_safeguards(inputs.protocol, list(_pooled(timeline, by_origin)))
    comparators = list(timeline.files.comparator_blocks(timeline.files.coverage))
    findings = headline(inputs, criteria, losses, comparators)
    return BacktestReport(
        backtest_id=backtest_id,
        model_name=inputs.model.name if inputs.model else None,
        model_fingerprint=inputs.model.fingerprint if inputs.model else None,
        seed=inputs.seed,
        evaluation_basis=basis_of(inputs, timeline.hold_outs),
        comparators=comparators,
        periods=periods,
        verdict=PooledVerdict(
            provenance=cast(Any, inputs.protocol.provenance),
            overall=overall_of(inputs, criteria),
            claim=inputs.claim,
            headline=f"{findings} {extent(periods, criteria)}",
            criteria=criteria,
            losses=losses,
        ),
        remedies=timeline.files.remedies(criteria),
        warnings=[
            *_left_out(criteria, arm_names(comparators)),
            *_known_at_once(timeline, criteria),
            *_of_periods(periods),
        ],
    )


def _pooled(timeline: Timeline, results: Mapping[str, PeriodResult]) -> Iterator[PooledCriterion]:
    inputs = timeline.inputs
    entries = {
        origin: {identity_of(entry.criterion): entry for entry in result.entries}
        for origin, result in results.items()
    }
    classes: dict[tuple[str | None, ...], set[str]] = {}
    for *key, of_class in (identity for each in entries.values() for identity in each):
        classes.setdefault(tuple(key), set()).update(filter(None, [of_class]))

    for hold_out in timeline.hold_outs:
        label = hold_out.label
        for requirement in [*inputs.requirements(label.id), *inputs.safeguards(label)]:
            whole = identity_of(blank(inputs, requirement))
            if whole[:-1] not in classes:  # a safeguard that no period called for
                continue
            n_targets = int(hold_out.rows_in(requirement.rule.slice).sum())
            for name in sorted(classes[whole[:-1]]) or (None,):
                criterion = blank(inputs, requirement, of_class=name)
                # A reference that was not graded has one entry for all the classes.
                by_origin = {
                    origin: each.get(identity_of(criterion)) or each.get(whole)
                    for origin, each in entries.items()
                }
                yield pool(inputs, criterion, by_origin, n_targets)


def _left_out(criteria: list[PooledCriterion], names: dict[str, str]) -> Iterator[Warning]:
    origins: dict[tuple[str, str], dict[str, None]] = {}
    for criterion in criteria:
        for origin, reason in criterion.periods_left_out.items():
            origins.setdefault((criterion.arm, reason), {})[day(origin)] = None
    alike: dict[tuple[str, str], list[str]] = {}
    for (arm, reason), days in origins.items():
        alike.setdefault((listed(list(days)), reason), []).append(names[arm])
    for (when, reason), references in alike.items():
        yield Warning(
            "periods_left_out",
            f"Against {listed(references)}, the mean leaves out {when}. "
            f"{explain(reason, IN_A_PERIOD)}",
        )


def _known_at_once(timeline: Timeline, criteria: list[PooledCriterion]) -> Iterator[Warning]:
    """A table of outcomes does not say how long each took to be known."""
    checked = {each.label for each in criteria if each.arm in CHECKS and each.n_periods}
    for label in (each.label for each in timeline.hold_outs):
        if label.id in checked and not label.days_until_known:
            yield Warning(
                "outcomes_taken_as_known",
                f"{label.name} has no `maturation_days`, so the checks learned from every earlier "
                "target. If an outcome takes time to be known, set it: they may have seen some "
                "too soon, which flatters them.",
            )


def _of_periods(periods: list[PeriodReport]) -> Iterator[Warning]:
    """The first of each kind. Each period has all of its own."""
    found: dict[str, dict[str, Warning]] = {}
    for period in periods:
        for warning in period.warnings:
            found.setdefault(warning.reason, {}).setdefault(period.origin, warning)
    for reason, by_origin in found.items():
        origin, first = next(iter(by_origin.items()))
        more = f", and likewise in {len(by_origin) - 1} more" if len(by_origin) > 1 else ""
        yield Warning(reason, f"In the period from {day(origin)}{more}: {first.message}")


def pool(
    inputs: Inputs,
    criterion: Criterion,
    by_origin: Mapping[str, PeriodEntry | None],
    n_targets: int,
) -> PooledCriterion:
    """`criterion` is blank."""
    left_out = {origin: why for origin, each in by_origin.items() if (why := _why_unusable(each))}
    used = [entry for origin, entry in by_origin.items() if entry and origin not in left_out]
    faults = [reason for reason in left_out.values() if reason not in _TOO_LITTLE_DATA]
    if faults or not used:
        reason = (faults or list(left_out.values()))[-1]
        return PooledCriterion(**asdict(replace(criterion, reason=reason)), n_periods=0)

    parts = [entry.contribution for entry in used if entry.contribution]
    if inputs.model:
        assert inputs.protocol
        difference = pooled_difference(parts, criterion.metric)
        coverage = sum(entry.n_covered for entry in used) / n_targets
        if coverage < inputs.protocol.terms["min_coverage"]:
            difference = dataclasses.replace(difference, withheld="low_coverage")
        # Candidates are no less alike in a mean of periods than in the period that parts them most.
        allowances = filter(None, (entry.criterion.allowance for entry in used))
        criterion = replace(criterion, allowance=max(allowances, default=None))
        criterion = judged(criterion, difference.stretched(criterion.allowance or 1))
    else:
        criterion = as_bar(criterion, pooled_reference(parts))
    return PooledCriterion(**asdict(criterion), n_periods=len(used), periods_left_out=left_out)


def _why_unusable(entry: PeriodEntry | None) -> str | None:
    if entry is None:  # The period lacks the class.
        return "no_positive_entities"
    is_usable = entry.contribution and not is_unjudged(entry.criterion)
    return None if is_usable else entry.criterion.reason

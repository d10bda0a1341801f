"""From paired cases and a policy's questions to a result. The same inputs always give the same."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metrics_core.arrays import Floats, Integers, count
from metrics_core.decisions import overall
from metrics_core.paired import BOOTSTRAP, BOUNDED, PairedInterval
from metrics_core.paired.rules import PairedRule
from metrics_core.paired.samples import (
    NO_OBSERVATIONS,
    BoundedScores,
    PairedSample,
    Quantile,
    Rates,
    Resampled,
)
from tessera_core.errors import InvalidArgument
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_flows.suites import wording
from tessera_flows.suites.metrics import LATENCY, CaseMetric
from tessera_flows.suites.pairing import SIDES, Observed, Pairs, subtract
from tessera_flows.suites.policy import LARGEST_NUMBER
from tessera_flows.suites.questions import Agenda, Question, Subject
from tessera_flows.suites.results import EXIT_CODES, Decided, Measured, Notice, Result, Sizing

_LARGEST_RESULT = 1e150  # so that no sum or square overflows
_SIGNIFICANT_DIGITS, _MOST_DECIMALS = 4, 15
_ERROR_CODES = (-1, -9, -99, -999, -9999)
_ONE_SCALE = "If both are scores on one scale, give its lowest and highest"


def measure(pairs: Pairs, agenda: Agenda, rate_method: str) -> Result:
    found = {subject: _measure(pairs, subject, rate_method) for subject in agenda.subjects}
    seconds = _seconds_per_pair(pairs)
    decisions = [_decide(each, *found[each.subject], seconds) for each in agenda.questions]
    metrics = {subject.metric.name: measured for subject, (_, measured) in found.items()}
    verdict = overall(each.decision for each in decisions)
    return Result(
        overall=verdict,
        exit_code=EXIT_CODES[verdict],
        paired=pairs.paired,
        metrics=metrics,
        decisions=decisions,
        unmeasured=agenda.unmeasured,
        warnings=[*agenda.warnings, *_warnings(pairs, list(metrics.values()), rate_method)],
    )


def _measure(pairs: Pairs, subject: Subject, rate_method: str) -> tuple[PairedSample, Measured]:
    metric = subject.metric
    _check_range(pairs, subject)
    _check_percentages(pairs, subject)
    _check_error_codes(pairs, subject)
    observed = pairs.observed(metric)
    sides = observed.candidate.to_numpy(), observed.baseline.to_numpy()
    differences = subtract(*sides)
    groups = pairs.groups(observed.rows)
    own = [_own_value(values, metric) for values in sides]
    sample: PairedSample
    if metric.kind == "auc":
        interval, *own = _auc(pairs, observed, groups)
        sample = Resampled(paired=len(differences), found=interval)
    elif groups is not None or (metric.kind == "score" and subject.range is None):
        interval = _resampled(differences, groups, subject, np.concatenate(sides))
        sample = Resampled(paired=len(differences), found=interval)
    else:
        sample = _exact_sample(differences, subject, rate_method)
    sample = replace(sample, missing=observed.missing)
    interval = sample.interval
    return sample, Measured(
        kind=metric.kind,
        method=sample.method,
        approximate=sample.method == BOOTSTRAP,
        estimate=interval.estimate,
        lower=_finite(interval.lower),
        upper=_finite(interval.upper),
        paired=sample.size,
        missing=sample.missing,
        excluded=int(pairs.excluded.sum()),
        groups=None if groups is None else int(groups.max(initial=-1)) + 1,
        candidate=own[0],
        baseline=own[1],
        increased=count(differences > 0),
        decreased=count(differences < 0),
        higher_is_better=subject.higher_is_better,
        column=metric.column,
        percentile=float(100 * metric.level) if metric.level else None,
        unit=metric.unit,
        decimals=_decimals(metric, differences, interval),
    )


def _exact_sample(differences: Floats, subject: Subject, rate_method: str) -> PairedSample:
    if subject.metric.level:
        return Quantile(differences=differences, level=subject.metric.level)
    if subject.range:
        return BoundedScores(differences=differences, span=subject.range[1] - subject.range[0])
    gains, losses = count(differences > 0), count(differences < 0)
    return Rates(paired=len(differences), gains=gains, losses=losses, method=rate_method)


def _resampled(
    differences: Floats, groups: Integers | None, subject: Subject, values: Floats
) -> PairedInterval:
    if not len(differences):
        return NO_OBSERVATIONS
    from metrics_core.paired import bootstrap  # Loads numba.

    if subject.metric.level:
        assert groups is not None
        return bootstrap.clustered_quantile(differences, groups, subject.metric.level)
    limits = (0, 1) if subject.metric.kind == "rate" else subject.range
    if limits is None:
        span = float(np.ptp(values) or abs(values[0]) or 1)  # A constant could still fall to 0.
        return bootstrap.mean_difference(differences, groups, span=span)
    return bootstrap.mean_difference(differences, groups, span=limits[1] - limits[0], is_limit=True)


def _auc(
    pairs: Pairs, observed: Observed, groups: Integers | None
) -> tuple[PairedInterval, float | None, float | None]:
    if observed.candidate.is_empty():
        return NO_OBSERVATIONS, None, None
    from metrics_core.paired import bootstrap  # Loads numba.

    columns = pairs.labels.filter(observed.rows), observed.candidate, observed.baseline
    labels, candidate, baseline = (column.to_numpy() for column in columns)
    return bootstrap.auc_difference(labels, candidate, baseline, groups)


def _decide(
    question: Question, sample: PairedSample, measured: Measured, seconds_per_pair: float | None
) -> Decided:
    asked = question.rule
    rule = PairedRule(
        asked.kind, asked.margin or 0.0, question.higher_is_better, asked.max_missing_fraction
    )
    decision = rule.decide(sample)
    decided = Decided(
        id=asked.id,
        metric=question.subject.metric.name,
        kind=asked.kind,
        margin=asked.margin,
        higher_is_better=rule.higher_is_better,
        decision=decision.outcome,
        reason=decision.reason,
    )
    if decision.outcome != "INSUFFICIENT_EVIDENCE":
        return decided
    size = rule.size_to_pass(sample)
    if isinstance(size, int):
        more, changed = size - sample.size, measured.increased + measured.decreased
        decided.sizing = Sizing(
            total_cases=size,
            more_cases=more,
            discordance=changed / sample.size if measured.kind == "rate" else None,
            seconds=seconds_per_pair and more * seconds_per_pair,
        )
    else:
        decided.sizing = Sizing(obstacle=size)
    decided.advice = wording.advice(decided, measured)
    return decided


def _check_range(pairs: Pairs, subject: Subject) -> None:
    low, high = subject.range or (-_LARGEST_RESULT, _LARGEST_RESULT)
    column = subject.metric.column
    for side, values in zip(SIDES, pairs.results(column), strict=True):
        most = subject.most_beside_a_rate
        if most and (odd := int((~values.is_between(0, most)).sum())):
            raise InvalidArgument(
                "scales_differ",
                f"The {side} has {wording.counted(odd, 'result')} for `{column}` outside 0 to "
                f"{most}, where the other run has only pass or fail. Correct any percentage or "
                "error code.",
                remedies=_wider_range(pairs, subject.metric.column_name, _ONE_SCALE, 0, 1),
            )
        if outside := int(((values < low) | (values > high)).sum()):
            words = "If such scores are possible, give their lowest and highest"
            raise InvalidArgument(
                "score_out_of_range",
                f"The {side} has {wording.counted(outside, 'result')} for `{subject.metric.name}` "
                f"outside its range of {low:g} to {high:g}. Correct the file or the policy.",
                remedies=_wider_range(pairs, subject.metric.name, words, low, high),
            )


def _check_percentages(pairs: Pairs, subject: Subject) -> None:
    """80 is not better than 85%, which is read as 0.85. An AUC is the same on any scale."""
    metric = subject.metric
    if subject.has_one_scale or metric.is_rate_in_one_run or metric.kind in ("rate", "auc"):
        return
    sides = [values.drop_nulls() for values in pairs.results(metric.column)]
    for side, shares, others in zip(SIDES, sides, reversed(sides), strict=True):
        if len(shares) and shares.is_between(0, 1).all() and 2 * (others > 10).sum() > len(others):
            raise InvalidArgument(
                "scales_differ",
                f"The {side}'s `{metric.column_name}` runs from 0 to 1, and the other run's is "
                "mostly over 10. Give both in one unit, such as shares or percentages.",
                remedies=_wider_range(pairs, metric.column_name, _ONE_SCALE, 0, 1),
            )


def _check_error_codes(pairs: Pairs, subject: Subject) -> None:
    """A judge that fails may write -1 among scores of 1 to 10, as MT-Bench's does."""
    metric = subject.metric
    if subject.has_one_scale or metric.kind in ("rate", "auc"):
        return
    seen = np.unique(np.concatenate([each.drop_nulls() for each in pairs.results(metric.column)]))
    # With only -1, 0 and 1, they are a loss, a tie and a win.
    if len(seen) > 3 and seen[0] in _ERROR_CODES and seen[1] >= 0:
        words = "If it is a score, give the lowest and highest"
        raise InvalidArgument(
            "scales_differ",
            f"The only result below 0 for `{metric.column_name}` is {seen[0]:g}, which may stand "
            "for an error. If it does, leave those cells empty, so that they count as missing.",
            remedies=_wider_range(pairs, metric.column_name, words, 0, 1),
        )


def _wider_range(pairs: Pairs, name: str, words: str, low: float, high: float) -> list[Remedy]:
    """An example, since a range is of the scores that are possible and not of those seen."""
    seen = np.concatenate([each.drop_nulls() for each in pairs.results(column_key(name))])
    ends = [math.floor(seen.min(initial=low)), math.ceil(seen.max(initial=high))]
    if max(map(abs, ends)) > LARGEST_NUMBER:
        return []
    change = {"metrics": {name: {"range": ends}}}
    return [Remedy("scale", words, {"policy": change}, is_example=True)]


def _own_value(values: Floats, metric: CaseMetric) -> float | None:
    if not len(values):
        return None
    if metric.level is None:
        return float(values.mean())
    place = math.ceil(metric.level * len(values)) - 1
    return float(np.partition(values, place)[place])


def _decimals(metric: CaseMetric, differences: Floats, interval: PairedInterval) -> int:
    if metric.kind in ("rate", "auc"):
        return 1 if metric.kind == "rate" else 4
    largest = float(np.abs(differences).max(initial=0))
    if metric.kind == "score":
        largest = max(largest, abs(interval.lower or 0), abs(interval.upper or 0))
    elif metric.column != LATENCY and (differences == differences.round()).all():
        return 0
    places = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(largest or 1))
    return min(max(places, 0), _MOST_DECIMALS)


def _finite(bound: float | None) -> float | None:
    return bound + 0.0 if bound is not None and math.isfinite(bound) else None


def _seconds_per_pair(pairs: Pairs) -> float | None:
    sides = [values.drop_nulls().to_numpy() for values in pairs.results(LATENCY)]
    return sum(float(each.mean()) for each in sides) / 1000 if all(map(len, sides)) else None


def _warnings(pairs: Pairs, metrics: list[Measured], rate_method: str) -> Iterator[Notice]:
    for side, absent in zip(SIDES, pairs.absent, strict=True):
        if absent:
            lacks = f"The {side} lacks {absent:,} of the other run's cases, which count as missing."
            yield Notice("cases_absent", f"{lacks} Check that the case ids match.")
    by_one = pairs.exclusions[0] != pairs.exclusions[1]
    if left_out := int((by_one & pairs.excluded).sum()):
        message = (
            f"Only the baseline excludes {left_out:,} of the cases. They are left out of both, "
            "which is fair only if their results played no part in that."
        )
        yield Notice("excluded_on_one_side", message)
    for side, own in zip(SIDES, pairs.exclusions, strict=True):
        if missing := int((own & ~pairs.excluded).sum()):
            message = (
                f"Only the {side} excludes {missing:,} of the cases. A run cannot leave out its "
                "own failures, so they count as missing. If they do not apply, exclude them in "
                "both runs."
            )
            yield Notice("own_exclusions", message)
    if rate_method != BOUNDED and all(metric.method != rate_method for metric in metrics):
        message = "`difference_method` applies only to rates of cases with no `group_id`."
        yield Notice("method_not_used", message)

"""A policy applied to the columns of two runs: what is measured, and what each rule asks of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_flows.suites.metrics import CaseMetric, Catalogue
from tessera_flows.suites.policy import Declaration, Policy, PolicyRule, invalid_policy
from tessera_flows.suites.results import Notice

_LARGEST_COUNT = 99  # of faults in one case. From 100, it is a percentage or an error code.


@dataclass(frozen=True)
class Subject:
    metric: CaseMetric
    range: tuple[float, float] | None
    higher_is_better: bool
    is_in_doubt: bool  # which way is better
    has_one_scale: bool  # in both runs, by the policy's word or its name
    most_beside_a_rate: int | None  # that one run may score, where the other has only 0 and 1


@dataclass(frozen=True)
class Question:
    rule: PolicyRule
    subject: Subject

    @property
    def higher_is_better(self) -> bool:
        direction = self.rule.direction
        return self.subject.higher_is_better if direction is None else direction == "min"


@dataclass(frozen=True)
class Agenda:
    subjects: list[Subject]
    questions: list[Question]
    unmeasured: list[str]
    faults: list[str]

    @property
    def warnings(self) -> list[Notice]:
        found = [Notice("column_not_read", fault) for fault in self.faults]
        for subject in self.subjects:
            kinds = {q.rule.kind: q.rule.id for q in self.questions if q.subject == subject}
            if "superiority" in kinds and "equivalence" in kinds:
                message = (
                    f"`{kinds['superiority']}` asks that {subject.metric.name} be better, and "
                    f"`{kinds['equivalence']}` that it be the same. One of them will usually go "
                    "unanswered. Keep the rule that states your claim."
                )
                found.append(Notice("incompatible_rules", message))
        return found


def agenda_of(policy: Policy, catalogue: Catalogue) -> Agenda:
    """Measures what the policy names, and besides that the rates and the median latency."""
    found: dict[str, CaseMetric] = {}
    named = [
        *((rule.metric, rule.id) for rule in policy.rules),
        *((n, None) for n in policy.metrics),
    ]
    for name, rule_id in named:
        metric = catalogue.find(name)
        if metric is None:
            message = f"Unknown metric `{name}`. {catalogue.why_not(name)}"
            remedies = [
                Remedy("metric", f"Use the metric `{each}`", _setting(rule_id, metric=each))
                for each in catalogue.near(name)
                if rule_id
            ]
            raise invalid_policy(message, rule_id, remedies)
        found.setdefault(column_key(name), metric)
    unmeasured = []
    for metric in catalogue.all():
        if metric.kind in ("rate", "quantile"):
            found.setdefault(column_key(metric.name), metric)
        elif column_key(metric.name) not in found:
            unmeasured.append(metric.name)
    subjects = {key: _subject(metric, policy, found) for key, metric in found.items()}
    questions = [Question(rule, subjects[column_key(rule.metric)]) for rule in policy.rules]
    _require_directions(questions)
    for question in questions:
        _check_margin(question)
    return Agenda(list(subjects.values()), questions, unmeasured, catalogue.faults())


def _subject(metric: CaseMetric, policy: Policy, metrics: Mapping[str, CaseMetric]) -> Subject:
    declarations = {column_key(name): each for name, each in policy.metrics.items()}
    declared = declarations.get(column_key(metric.name), Declaration())
    if declared.range and metric.kind in ("quantile", "auc"):
        raise invalid_policy(f"Metric `{metric.name}`: only a column of scores takes a `range`.")
    if declared.range:
        metric = replace(metric, kind="score")
    # What the policy says of a column's mean, or of one of its quantiles, holds for them all.
    kin = {key for key, other in metrics.items() if other.shares_a_scale_with(metric)}
    said = {declared.better} - {None} or {
        each.better for key, each in declarations.items() if key in kin and each.better
    }
    if len(said) > 1:
        raise invalid_policy(
            f"Metric `{metric.name}`: its column is declared better both ways. Give it a `better`."
        )
    # So has a rule that limits only an increase, or only a decrease.
    limits = {rule.direction for rule in policy.rules if column_key(rule.metric) in kin} - {None}
    if not said and metric.leaning == "lower":
        said = {"lower"}
    elif not said and len(limits) == 1:
        said = {"higher" if limits == {"min"} else "lower"}
    # Saying only which way is better does not say that a share and a percentage have one scale.
    column = declarations.get(metric.column)
    is_vouched_for = bool(column and (column.range or not column.better))
    has_one_scale = is_vouched_for or metric.leaning == "lower"
    most = _LARGEST_COUNT if column and column.better == "lower" else 1
    return Subject(
        metric,
        declared.range or ((0, 1) if metric.is_share else None),
        higher_is_better=said == {"higher"} if said else metric.leaning == "higher",
        is_in_doubt=not said and metric.leaning == "doubtful",
        has_one_scale=has_one_scale,
        most_beside_a_rate=most if metric.is_rate_in_one_run and not has_one_scale else None,
    )


def _require_directions(questions: list[Question]) -> None:
    """Asks for all that the policy lacks at once."""
    asking: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        rule, subject = question.rule, question.subject
        is_open = rule.kind == "superiority" and subject.is_in_doubt
        if is_open or (_lacks_direction(rule) and not subject.higher_is_better):
            asking[subject.metric.column].append(question)
    if not asking:
        return
    firsts = [each[0] for each in asking.values()]
    raise invalid_policy(
        " ".join(_why_asked(each.subject) for each in firsts),
        firsts[0].rule.id,
        [remedy for each in asking.values() for remedy in _directions(each)],
    )


def _lacks_direction(rule: PolicyRule) -> bool:
    return rule.kind == "non_inferiority" and rule.direction is None


def _why_asked(subject: Subject) -> str:
    name = subject.metric.name
    if subject.is_in_doubt:
        return f"By its name, `{name}` may be better when lower, and the policy does not say."
    return f"`{name}` is better when lower, so the rule must give its `direction`."


def _directions(questions: list[Question]) -> Iterator[Remedy]:
    subject = questions[0].subject
    name, ids = subject.metric.name, [q.rule.id for q in questions if _lacks_direction(q.rule)]
    ways = {"lower": "max", "higher": "min"} if subject.is_in_doubt else {"lower": "max"}
    for better, direction in ways.items():
        change: dict[str, Any] = {}
        if subject.is_in_doubt and len(ids) < len(questions):
            change["metrics"] = {name: {"better": better}}
        if ids:
            change["rules"] = [{"id": each, "direction": direction} for each in ids]
        yield Remedy(
            f"direction of {name}", f"Say that {better} `{name}` is better", {"policy": change}
        )


def _check_margin(question: Question) -> None:
    rule, subject = question.rule, question.subject
    name = subject.metric.name
    span = subject.range[1] - subject.range[0] if subject.range else None
    if subject.metric.kind in ("rate", "auc"):
        span = 1
    if span and rule.margin and rule.margin >= span:
        share = round(rule.margin / 100, 12)
        words = f"For {rule.margin:g} points, give a margin of {share:g}"
        as_points = Remedy("margin", words, _setting(rule.id, margin=share))
        raise invalid_policy(
            f"A margin of {rule.margin:g} covers every difference that `{name}` can show. It is in "
            "the metric's own units: for a rate, five points is 0.05.",
            rule.id,
            [as_points] if span == 1 and share < 1 else [],
        )


def _setting(rule_id: str, **keys: object) -> dict[str, Any]:
    return {"policy": {"rules": [{"id": rule_id, **keys}]}}

"""A policy applied to the columns of two runs: what is measured, and what each rule asks of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from foundation.tables.columns import column_key
from suites.metrics import Catalogue, Metric
from suites.policy import Declaration, Policy, PolicyRule, invalid_policy
from suites.results import Notice


@dataclass(frozen=True)
class Subject:
    metric: Metric
    range: tuple[float, float] | None
    higher_is_better: bool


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
    found: dict[str, Metric] = {}
    named = [
        *((rule.metric, rule.id) for rule in policy.rules),
        *((n, None) for n in policy.metrics),
    ]
    for name, rule_id in named:
        metric = catalogue.find(name)
        if metric is None:
            message = f"Unknown metric `{name}`. {catalogue.why_not(name)}"
            raise invalid_policy(message, rule_id)
        found.setdefault(column_key(name), metric)
    unmeasured = []
    for metric in catalogue.all():
        if metric.kind in ("rate", "quantile"):
            found.setdefault(column_key(metric.name), metric)
        elif column_key(metric.name) not in found:
            unmeasured.append(metric.name)
    subjects = {key: _subject(metric, policy, found) for key, metric in found.items()}
    questions = [Question(rule, subjects[column_key(rule.metric)]) for rule in policy.rules]
    for question in questions:
        _check(question)
    return Agenda(list(subjects.values()), questions, unmeasured, catalogue.faults())


def _subject(metric: Metric, policy: Policy, metrics: Mapping[str, Metric]) -> Subject:
    declarations = {column_key(name): each for name, each in policy.metrics.items()}
    declared = declarations.get(column_key(metric.name), Declaration())
    if declared.range and metric.kind in ("quantile", "auc"):
        raise invalid_policy(f"Metric `{metric.name}`: only a column of scores takes a `range`.")
    if declared.range:
        metric = replace(metric, kind="score")
    if metric.column in declarations or metric.is_named_like_a_cost:
        metric = replace(metric, is_rate_in_one_run=False)  # It is known to be a score in both.
    # What the policy says of a column's mean, or of one of its quantiles, holds for them all.
    kin = {key for key, other in metrics.items() if other.shares_a_scale_with(metric)}
    said = {declared.better} - {None} or {
        each.better for key, each in declarations.items() if key in kin and each.better
    }
    if len(said) > 1:
        raise invalid_policy(
            f"Metric `{metric.name}`: its column is declared better both ways. Give it a `better`."
        )
    if said:
        return Subject(metric, declared.range, said == {"higher"})
    # A rule that caps an increase has declared which way is better.
    directions = {rule.direction for rule in policy.rules if column_key(rule.metric) in kin}
    is_capped = directions - {None} == {"max"}
    return Subject(metric, declared.range, not (is_capped or metric.is_named_like_a_cost))


def _check(question: Question) -> None:
    rule, subject = question.rule, question.subject
    name = subject.metric.name
    if rule.kind == "non_inferiority" and rule.direction is None and not subject.higher_is_better:
        raise invalid_policy(
            f"`{name}` is better when lower, so the rule must give its `direction`: `max` limits "
            "an increase, and `min` a decrease.",
            rule.id,
        )
    span = subject.range[1] - subject.range[0] if subject.range else None
    if subject.metric.kind in ("rate", "auc"):
        span = 1
    if span and rule.margin and rule.margin >= span:
        raise invalid_policy(
            f"A margin of {rule.margin:g} covers every difference that `{name}` can show. It is in "
            "the metric's own units: for a rate, five points is 0.05.",
            rule.id,
        )

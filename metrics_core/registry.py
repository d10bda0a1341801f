"""Every metric: its name, the tasks it applies to, its direction and its definition."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, get_args

Task = Literal["binary", "multiclass", "regression"]
TASKS: tuple[Task, ...] = get_args(Task)

# A share of the entities, one of the policy's counts, or as many as a yes/no reference picks.
ListSize = Fraction | Literal["list", "budget", "theirs"]

ListRate = Literal["lift", "capture", "precision", "found", "net_value"]

MAX_PREDICTION_TIMES = 60
NET_VALUE = "net_value@list"
THEIR_LIST = "precision@their_list"
NOT_A_LIST = "not_a_list"  # why that is undefined, unless the reference has two values


class UnknownMetric(ValueError):
    """The name is not that of a registered metric."""


@dataclass(frozen=True)
class TopList:
    """What a decision metric reads: a rate of the list cut from the top of the ranking."""

    rate: ListRate
    size: ListSize


@dataclass(frozen=True)
class Metric:
    name: str
    tasks: tuple[Task, ...]
    definition: str
    higher_is_better: bool = True
    top: TopList | None = None
    is_share: bool = False  # It runs from 0, or from chance at 0, to 1.
    is_standard: bool = True  # It is graded without being named.
    has_units: bool = False  # It reads scores as amounts, in the outcome's units.
    at: Fraction | None = None  # the share at which a metric over all targets is read

    @property
    def family(self) -> str:
        return self.name.partition("@")[0]

    @property
    def is_decision(self) -> bool:
        """Whether it is measured over each entity's latest target, rather than all targets."""
        return self.top is not None


def _decision_metric(name: str, top: TopList, definition: str) -> Metric:
    return Metric(name, ("binary", "multiclass"), definition, top=top, is_share=top.rate != "lift")


_AT_ANY_PERCENT = {
    "lift": "The positive rate in the top {}% of entities, as a multiple of the overall rate.",
    "capture": "The share of all positive entities that are in the top {}%.",
    "value_capture": "The share of the outcome's total that belongs to the top {}% of entities.",
}


def _at_percent(family: str, percent: str) -> Metric:
    name, definition = f"{family}@{percent}pct", _AT_ANY_PERCENT[family].format(percent)
    top = TopList("lift" if family == "lift" else "capture", Fraction(percent) / 100)
    metric = _decision_metric(name, top, definition)
    if family == "value_capture":
        return replace(metric, tasks=("regression",), is_standard=False)
    return metric


# By family and unit: the definition, and whether higher is better.
_AT_ANY_CUT = {
    ("recall", "fpr"): (
        "The share of positive targets above the score that lets in {}% of the negative ones.",
        True,
    ),
    ("bad_rate", "approval"): (
        "The share of positives among the {}% of targets with the lowest scores.",
        False,
    ),
}


def _at_cut(family: str, percent: str, unit: str) -> Metric:
    definition, higher_is_better = _AT_ANY_CUT[family, unit]
    return Metric(
        f"{family}@{percent}{unit}",
        ("binary",),
        definition.format(percent),
        higher_is_better=higher_is_better,
        is_share=True,
        is_standard=False,
        at=Fraction(percent) / 100,
    )


_REGISTERED = (
    Metric(
        "auc",
        ("binary",),
        "The chance that a positive target scores above a negative one, a tie counting half.",
        is_share=True,
    ),
    Metric(
        "auc_within_time",
        ("binary",),
        "The mean of the AUCs at each prediction time that has both positives and negatives.",
        is_share=True,
        is_standard=False,
    ),
    Metric(
        "average_precision",
        ("binary",),
        "The precision among targets scored at least as high as a positive, averaged over them.",
        is_share=True,
    ),
    Metric(
        "brier",
        ("binary",),
        "The mean squared gap between the predicted probability and the outcome.",
        higher_is_better=False,
        is_share=True,
    ),
    Metric(
        "log_loss",
        ("binary",),
        "The mean negative logarithm of the probability given to the outcome that happened.",
        higher_is_better=False,
    ),
    Metric(
        "gini",
        ("binary",),
        "Twice the AUC, less one: 0 for a random ranking and 1 for a perfect one.",
        is_share=True,
        is_standard=False,
    ),
    Metric(
        "ks",
        ("binary",),
        "The most by which the share of positives above a score exceeds that of negatives.",
        is_share=True,
        is_standard=False,
    ),
    _at_cut("recall", "5", "fpr"),
    _at_cut("bad_rate", "80", "approval"),
    Metric(
        "macro_f1",
        ("multiclass",),
        "The unweighted mean of the F1 scores of the classes present in the test targets.",
        is_share=True,
    ),
    Metric(
        "r2",
        ("regression",),
        "The share of the outcome's variance that is explained.",
        has_units=True,
    ),
    Metric(
        "mae",
        ("regression",),
        "The mean absolute gap between the prediction and the outcome.",
        higher_is_better=False,
        has_units=True,
    ),
    Metric(
        "rmse",
        ("regression",),
        "The square root of the mean squared gap between the prediction and the outcome.",
        higher_is_better=False,
        has_units=True,
    ),
    Metric(
        "normalized_gini",
        ("regression",),
        "How well the scores rank the amounts: 0 for a random ranking and 1 for a perfect one.",
        is_share=True,
        is_standard=False,
    ),
    Metric(
        "poisson_deviance",
        ("regression",),
        "The mean Poisson deviance: a loss that the true mean minimises and few amounts can sway.",
        higher_is_better=False,
        is_standard=False,
        has_units=True,
    ),
    *(_at_percent(family, percent) for family in _AT_ANY_PERCENT for percent in ("1", "5", "10")),
    _decision_metric(
        "precision@list",
        TopList("precision", "list"),
        "The share of the entities on the list that are positive.",
    ),
    _decision_metric(
        "recall@list",
        TopList("capture", "list"),
        "The share of all positive entities that are on the list.",
    ),
    _decision_metric(
        "alert_precision@budget",
        TopList("precision", "budget"),
        "The share of the entities within the alert budget that are positive.",
    ),
    Metric(
        NET_VALUE,
        ("binary",),
        "The value of the positives on the list, less the cost of contacting everyone on it.",
        top=TopList("net_value", "list"),
        is_standard=False,
    ),
)
METRICS = {metric.name: metric for metric in _REGISTERED}
# It belongs to a pair of arms, so it can be asked of any binary grading and is never declared.
_AT_THEIR_LIST = Metric(
    THEIR_LIST,
    ("binary",),
    "The share of positives on a list as long as the one that a yes/no score makes.",
    top=TopList("precision", "theirs"),
    is_share=True,
)

VALUE_CAPTURES = tuple(name for name in METRICS if name.startswith("value_capture@"))
FOR_HEAVY_TAILS = ("normalized_gini", "poisson_deviance")

_PRIMARY: dict[Task, str] = {"binary": "auc", "multiclass": "macro_f1", "regression": "r2"}

# No padding zeros, so that each K has one spelling and a margin cannot miss its metric.
_AT_PERCENT = re.compile(r"([a-z_]+)@((?:0|[1-9][0-9]{0,2})(?:\.[0-9]{0,19}[1-9])?)([a-z]+)")


def find_metric(name: str) -> Metric:
    return _AT_THEIR_LIST if name == THEIR_LIST else declared_metric(name)


def declared_metric(name: str) -> Metric:
    """One that a grading or a protocol can name."""
    if name in METRICS:
        return METRICS[name]
    match = _AT_PERCENT.fullmatch(name)
    family, percent, unit = match.groups() if match else ("", "0", "")
    if family in _AT_ANY_PERCENT and unit == "pct" and 0 < Fraction(percent) <= 100:
        return _at_percent(family, percent)
    if (family, unit) in _AT_ANY_CUT and 0 < Fraction(percent) < 100:
        return _at_cut(family, percent, unit)
    raise UnknownMetric(
        f"Unknown metric {name!r}. Use one of {', '.join(METRICS)}, or lift@Kpct, capture@Kpct "
        "or value_capture@Kpct with K above 0 and at most 100, or recall@Kfpr or "
        "bad_rate@Kapproval with K below 100. Write K without padding zeros (0.5, 20)."
    )


def standard_metrics(task: Task) -> tuple[str, ...]:
    """The metrics that every label of this task is graded on."""
    return tuple(name for name, each in METRICS.items() if task in each.tasks and each.is_standard)


def worth_metrics(task: Task, *, has_value_model: bool, has_negative: bool) -> tuple[str, ...]:
    """Those that are added when the outcomes can be read as money."""
    if task == "regression":
        return () if has_negative else VALUE_CAPTURES
    return (NET_VALUE,) if task == "binary" and has_value_model else ()


def primary_metric(task: Task) -> str:
    return _PRIMARY[task]

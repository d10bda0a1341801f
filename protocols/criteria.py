"""Which criteria apply, as far as the declaration alone can tell."""

from foundation.datasets.models import Label
from metrics_core.registry import find_metric

NOT_APPLICABLE = "not_applicable"


def comparators_apply(task: str) -> bool:
    """A comparator has one score, which cannot rank several classes."""
    return task != Label.Task.MULTICLASS


def criterion_applies(task: str, metric: str) -> bool:
    return comparators_apply(task) and task in find_metric(metric).tasks

"""The arms that every protocol knows by name, and which criteria apply to a reference."""

from metrics_core.registry import find_metric
from tessera_core.learners import CHECKS, Check

MODEL_ARM = "model"
GATE_REFERENCE: Check = "gbdt"
NOT_APPLICABLE = "not_applicable"


def comparators_apply(task: str) -> bool:
    """A comparator has one score, which cannot rank several classes."""
    return task != "multiclass"


def criterion_applies(task: str, metric: str, reference: str) -> bool:
    """As far as the declaration alone can tell."""
    return task in find_metric(metric).tasks and (reference in CHECKS or comparators_apply(task))

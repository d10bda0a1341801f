from collections.abc import Sequence
from typing import Any

from django.db import transaction

from comparators.models import Comparator
from foundation.datasets.models import Label
from foundation.datasets.services import require_entity_type
from foundation.errors import InvalidArgument
from foundation.projects.access import Actor
from foundation.projects.models import Role
from protocols import banding
from protocols.criteria import CHECKS, comparators_apply, criterion_applies
from protocols.models import Protocol

MOST_COMPARATORS = 4
DEFAULT_MIN_COVERAGE = 0.5


@transaction.atomic
def declare_protocol(
    actor: Actor,
    *,
    name: str,
    provenance: str,
    label_ids: list[str],
    metrics: list[str],
    comparator_ids: Sequence[str] = (),
    reference_checks: Sequence[str] = (),
    gating_labels: list[str] | None = None,
    margins: dict[str, float] | None = None,
    banding_policy: dict[str, Any] | None = None,
    min_coverage: float = DEFAULT_MIN_COVERAGE,
) -> Protocol:
    actor.require(Role.ANALYST)
    if len(comparator_ids) > MOST_COMPARATORS:
        raise InvalidArgument(
            "too_many_comparators", f"A protocol names at most {MOST_COMPARATORS} comparators."
        )
    if not set(gating_labels or ()) <= set(label_ids):
        raise InvalidArgument(
            "gating_label_not_declared", "`gating_labels` must be among `labels`."
        )
    policy = banding.normalized(banding_policy)
    try:
        banding.banding_policy(policy)
    except ValueError as error:
        raise InvalidArgument("invalid_banding_policy", str(error)) from None

    labels = [actor.get(Label.objects.all(), label_id) for label_id in label_ids]
    entity_type = labels[0].entity_type
    for label in labels:
        require_entity_type(label, entity_type)
        _require_a_criterion(label, metrics, [*reference_checks, *comparator_ids])
    for comparator_id in comparator_ids:
        require_entity_type(actor.get(Comparator.objects.all(), comparator_id), entity_type)

    protocol = Protocol.objects.create(
        environment=actor.environment,
        name=name,
        provenance=provenance,
        label_ids=label_ids,
        metrics=metrics,
        comparator_ids=list(comparator_ids),
        reference_checks=[name for name in CHECKS if name in reference_checks],
        gating_labels=gating_labels or label_ids,
        margins=margins or {},
        banding_policy=policy,
        min_coverage=min_coverage,
    )
    actor.audit("protocol.declared", protocol.id)
    return protocol


def _require_a_criterion(label: Label, metrics: list[str], references: list[str]) -> None:
    """A label with nothing to pass would pass by default."""
    if any(criterion_applies(label.task, metric, arm) for metric in metrics for arm in references):
        return
    if not references:
        why = "the protocol names no comparator and no reference check"
    elif not comparators_apply(label.task) and not set(references) & set(CHECKS):
        why = f"comparators are not graded on {label.task} labels, so it needs a reference check"
    else:
        why = f"none of the metrics applies to a {label.task} label"
    raise InvalidArgument(
        "no_applicable_criterion",
        f"Nothing would be tested on the label {label.name!r}: {why}.",
        label=label.id,
    )

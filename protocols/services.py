from collections.abc import Sequence
from typing import Any

from django.db import transaction

from comparators.models import Comparator
from protocols import banding
from protocols.consistency import check_terms
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.datasets.services import require_entity_type
from tessera_core.errors import InvalidArgument
from tessera_core.learners import CHECKS
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role
from tessera_core.tables.columns import column_key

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
    rules: Sequence[dict[str, Any]] = (),
    slices: Sequence[str] = (),
    value_model: dict[str, float] | None = None,
    comparator_slots: Sequence[str] = (),
    safeguards: Sequence[str] = (),
) -> Protocol:
    actor.require(Role.ANALYST)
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
    for comparator_id in comparator_ids:
        comparator = actor.get(Comparator.objects.all(), comparator_id)
        require_unpurged(comparator)
        require_entity_type(comparator, entity_type)

    protocol = Protocol(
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
        rules=[_normalized(rule, labels) for rule in rules],
        slices=list(dict.fromkeys(_slice_column(labels, name) for name in slices)),
        value_model=value_model,
        comparator_slots=list(comparator_slots),
        safeguards=sorted(safeguards),
    )
    check_terms(protocol, labels)
    protocol.save(force_insert=True)
    actor.audit("protocol.declared", protocol.id)
    return protocol


def _slice_column(labels: Sequence[Label], name: str) -> str:
    """As the labels spell it, so that case changes no fingerprint and no rule misses its slice."""
    spellings = [column for label in labels for column in label.slice_columns]
    return min((each for each in spellings if column_key(each) == column_key(name)), default=name)


def _normalized(rule: dict[str, Any], labels: Sequence[Label]) -> dict[str, Any]:
    rule = {"margin": 0.0, **rule}
    if part := rule.get("slice"):
        rule["slice"] = {**part, "column": _slice_column(labels, part["column"])}
    return rule

from collections.abc import Sequence
from typing import Unpack, cast

from django.db import transaction

from comparators.models import Comparator
from protocols.consistency import check_terms
from protocols.models import Protocol
from protocols.terms import (
    DEFAULT_BANDS,
    ProtocolRule,
    ProtocolTerms,
    Provenance,
    as_cell,
    banding_policy,
)
from tessera_core.datasets.models import Label
from tessera_core.datasets.services import require_entity_type
from tessera_core.declarations import defaults_of
from tessera_core.errors import InvalidArgument
from tessera_core.learners import CHECKS
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role
from tessera_core.tables.columns import column_key


@transaction.atomic
def declare_protocol(
    actor: Actor,
    *,
    name: str,
    provenance: Provenance,
    label_ids: list[str],
    comparator_ids: Sequence[str] = (),
    **given: Unpack[ProtocolTerms],
) -> Protocol:
    actor.require(Role.ANALYST)
    terms = cast(ProtocolTerms, {**defaults_of(ProtocolTerms), "gating_labels": label_ids, **given})
    if not set(terms["gating_labels"]) <= set(label_ids):
        raise InvalidArgument(
            "gating_label_not_declared", "`gating_labels` must be among `labels`."
        )
    terms["banding_policy"] = {"bands": DEFAULT_BANDS, **given.get("banding_policy", {})}
    try:
        banding_policy(terms["banding_policy"])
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

    terms["reference_checks"] = [name for name in CHECKS if name in terms["reference_checks"]]
    terms["safeguards"] = sorted(terms["safeguards"])
    terms["rules"] = [_normalized(rule, labels) for rule in terms["rules"]]
    terms["slices"] = list(dict.fromkeys(_slice_column(labels, name) for name in terms["slices"]))
    terms["reference_groups"] = {
        _slice_column(labels, name): as_cell(each)
        for name, each in terms["reference_groups"].items()
    }
    protocol = Protocol(
        environment=actor.environment,
        name=name,
        provenance=provenance,
        label_ids=label_ids,
        comparator_ids=list(comparator_ids),
        declared_terms=terms,
    )
    check_terms(protocol, labels)
    protocol.save(force_insert=True)
    actor.audit("protocol.declared", protocol.id)
    return protocol


def _slice_column(labels: Sequence[Label], name: str) -> str:
    """As the labels spell it, so that case changes no fingerprint and no rule misses its slice."""
    spellings = [column for label in labels for column in label.slice_columns]
    return min((each for each in spellings if column_key(each) == column_key(name)), default=name)


def _normalized(rule: ProtocolRule, labels: Sequence[Label]) -> ProtocolRule:
    rule = {"margin": 0.0, **rule}
    if part := rule.get("slice"):
        rule["slice"] = {
            "column": _slice_column(labels, part["column"]),
            "value": as_cell(part["value"]),
        }
    return rule

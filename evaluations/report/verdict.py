"""The protocol's criteria, what they add up to, and how to get them again."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, cast

from evaluations.inputs import Inputs
from evaluations.report import schema
from evaluations.report.containment import INTERNAL_ERROR
from evaluations.report.criteria import Measured, blank
from evaluations.report.headline import headline
from metrics_core.decisions import Overall, overall
from metrics_core.registry import NOT_A_LIST
from protocols.criteria import NOT_APPLICABLE, criterion_applies
from protocols.models import Protocol
from tessera_core.datasets.models import Label

Judged = TypeVar("Judged", bound=schema.Criterion)


def verdict(
    inputs: Inputs,
    protocol: Protocol,
    measured: Measured,
    baselines: list[schema.BaselineBlock],
    comparators: list[schema.ComparatorBlock],
) -> schema.Verdict:
    found = [
        criterion
        for file in inputs.target_files
        for criterion in criteria_of(
            inputs, file.label, measured, _why_absent(file.label_id, baselines, comparators)
        )
    ]
    criteria, losses = with_safeguards(protocol, found)
    return schema.Verdict(
        protocol_id=protocol.id,
        protocol_fingerprint=protocol.fingerprint,
        provenance=cast(Any, protocol.provenance),
        overall=overall_of(inputs, criteria),
        claim=inputs.claim,
        headline=headline(inputs, counted(criteria), losses, comparators),
        criteria=criteria,
        losses=losses,
        recompute=_recompute(inputs, protocol),
    )


def criteria_of(
    inputs: Inputs, label: Label, measured: Measured, absent: Mapping[str, str | None]
) -> list[schema.Criterion]:
    """All of the label's, measured or not. `absent` says why a reference has no value."""
    criteria = []
    for each in inputs.requirements(label.id):
        reason = absent.get(each.arm, "comparator_not_selected") or INTERNAL_ERROR
        if not criterion_applies(label.task, each.metric, each.arm):
            reason = NOT_APPLICABLE
        criteria += measured.get(each) or [blank(inputs, each, reason=reason)]
    return criteria + [c for each in inputs.safeguards(label) for c in measured.get(each, ())]


def with_safeguards(protocol: Protocol, found: list[Judged]) -> tuple[list[Judged], list[Judged]]:
    """The criteria, with the safeguards that have become ones; and the other proven losses."""

    def counts(each: Judged) -> bool:
        if each.safeguard == "no_loss":
            return each.is_loss and "no_loss" in protocol.safeguards
        return not (each.safeguard and each.reason == NOT_A_LIST)

    losses = [each for each in found if each.is_loss and not counts(each)]
    return list(filter(counts, found)), losses


def counted(criteria: Sequence[schema.Criterion]) -> list[schema.Criterion]:
    return [criterion for criterion in criteria if criterion.reason != NOT_APPLICABLE]


def overall_of(inputs: Inputs, criteria: list[schema.Criterion]) -> Overall | Literal["bar_only"]:
    if not inputs.model:
        return "bar_only"
    # A criterion without a value has no decision, and so stands in the way of a pass.
    return overall(each.decision or "INSUFFICIENT_EVIDENCE" for each in counted(criteria))


def _why_absent(
    label_id: str, baselines: list[schema.BaselineBlock], comparators: list[schema.ComparatorBlock]
) -> dict[str, str | None]:
    """For each reference that was tried, its reason for having no value, if it gave one."""
    return {block.arm: block.reason for block in comparators} | {
        block.arm: entry.skip_reason
        for block in baselines
        for entry in block.labels
        if entry.label == label_id
    }


def _recompute(inputs: Inputs, protocol: Protocol) -> schema.Recompute:
    body = {
        **({"model_id": inputs.model.id} if inputs.model else {}),
        "dataset_id": inputs.dataset.id,
        "protocol_id": protocol.id,
        "comparator_ids": inputs.comparator_ids,
        **({"slots": dict(sorted(inputs.slots.items()))} if inputs.slots else {}),
        "seed": inputs.seed,
    }
    return schema.Recompute(
        fingerprints={
            "banding_policy": protocol.banding_policy_fingerprint,
            **{arm: file.fingerprint for arm, file in inputs.score_files.items()},
            "dataset": inputs.dataset.fingerprint,
            "protocol": protocol.fingerprint,
            "target_set": inputs.target_set_fingerprint,
        },
        seeds={"report": inputs.seed},
        api_calls=[
            schema.ApiCall("POST", f"/v1/evaluations{'' if inputs.model else ':baseline'}", body),
            schema.ApiCall("GET", f"/v1/evaluations/{inputs.report_id}"),
        ],
    )

"""The protocol's criteria, what they add up to, and how to get them again."""

from itertools import product
from typing import Any, cast

from evaluations.inputs import Inputs
from evaluations.report import schema
from evaluations.report.containment import INTERNAL_ERROR
from evaluations.report.criteria import blank
from evaluations.report.headline import headline
from metrics_core.decisions import overall
from protocols.criteria import NOT_APPLICABLE, criterion_applies
from protocols.models import Protocol


def verdict(
    inputs: Inputs,
    protocol: Protocol,
    compared: list[schema.Criterion],
    baselines: list[schema.BaselineBlock],
    comparators: list[schema.ComparatorBlock],
) -> schema.Verdict:
    # A model answers to every declared comparator, or it could pass by leaving out the strong one.
    comparator_ids = protocol.comparator_ids if inputs.model else inputs.comparator_ids
    criteria = []
    for file in inputs.target_files:
        label, absent = file.label, _why_absent(file.label_id, baselines, comparators)
        for metric, arm in product(protocol.metrics, [*comparator_ids, *protocol.reference_checks]):
            key = (label.id, metric, arm)
            reason = absent.get(arm, "comparator_not_selected") or INTERNAL_ERROR
            if not criterion_applies(label.task, metric, arm):
                reason = NOT_APPLICABLE
            measured = [each for each in compared if (each.label, each.metric, each.arm) == key]
            criteria += measured or [blank(inputs, *key, reason=reason)]

    counted = [criterion for criterion in criteria if criterion.reason != NOT_APPLICABLE]
    # A criterion without a value has no decision, and so stands in the way of a pass.
    outcome = overall(criterion.decision or "INSUFFICIENT_EVIDENCE" for criterion in counted)
    return schema.Verdict(
        protocol_id=protocol.id,
        protocol_fingerprint=protocol.fingerprint,
        provenance=cast(Any, protocol.provenance),
        overall=outcome if inputs.model else "bar_only",
        headline=headline(inputs, counted, comparators),
        criteria=criteria,
        recompute=_recompute(inputs, protocol),
    )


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

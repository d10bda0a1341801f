"""The protocol's criteria, what they add up to, and how to get them again."""

from collections.abc import Iterator
from typing import Any, cast

from evaluations.inputs import Inputs
from evaluations.report import schema
from evaluations.report.criteria import blank
from evaluations.report.headline import headline
from foundation.datasets.models import Label
from metrics_core.decisions import overall
from protocols.criteria import NOT_APPLICABLE, criterion_applies


def verdict(
    inputs: Inputs, compared: list[schema.Criterion], comparators: list[schema.ComparatorBlock]
) -> schema.Verdict:
    protocol = inputs.protocol
    criteria = [
        criterion
        for file in inputs.target_files
        for criterion in _label_criteria(inputs, file.label, compared, comparators)
    ]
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
        recompute=_recompute(inputs),
    )


def _label_criteria(
    inputs: Inputs,
    label: Label,
    compared: list[schema.Criterion],
    comparators: list[schema.ComparatorBlock],
) -> Iterator[schema.Criterion]:
    failures = {block.arm: block.reason for block in comparators}
    # A model answers to every declared comparator, or it could pass by leaving out the strong one.
    references = inputs.protocol.comparator_ids if inputs.model else inputs.comparator_ids
    for metric in inputs.protocol.metrics:
        for reference in references:
            if not criterion_applies(label.task, metric):
                reason = NOT_APPLICABLE
            elif reference not in failures:
                reason = "comparator_not_selected"
            else:
                reason = failures[reference] or "internal_error"
            key = (label.id, metric, reference)
            measured = [each for each in compared if (each.label, each.metric, each.arm) == key]
            yield from measured or [blank(inputs, *key, reason=reason)]


def _recompute(inputs: Inputs) -> schema.Recompute:
    protocol = inputs.protocol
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

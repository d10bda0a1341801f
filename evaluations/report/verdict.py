"""The protocol's criteria, what they add up to, that in words, and how to get them again."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, cast

from evaluations.inputs import Inputs
from evaluations.report import schema
from evaluations.report.schema import ComparatorBlock, Criterion
from evaluations.report.wording import (
    Judged,
    arm_names,
    counted,
    outcome_of,
    with_class,
    with_slice,
)
from metrics_core.decisions import Overall, overall
from metrics_core.registry import NOT_A_LIST
from protocols.models import Protocol
from tessera_core.wording import RuleOutcome, listed, share

_PHRASES = {
    RuleOutcome.BETTER: "beats {reference} on {criteria}",
    RuleOutcome.NO_WORSE: "is no worse than {reference} on {criteria}",
    RuleOutcome.EQUIVALENT: "is equivalent to {reference} on {criteria}",
    RuleOutcome.NOT_BETTER: "does not beat {reference} on {criteria}",
    RuleOutcome.WORSE: "is worse than {reference} on {criteria}",
    RuleOutcome.NOT_EQUIVALENT: "differs from {reference} on {criteria}",
    RuleOutcome.UNDECIDED: "is undecided against {reference} on {criteria}",
    RuleOutcome.NOT_JUDGED: "could not be judged against {reference} on {criteria}",
}


def verdict(
    inputs: Inputs, protocol: Protocol, found: list[Criterion], comparators: list[ComparatorBlock]
) -> schema.Verdict:
    criteria, losses = with_safeguards(protocol, found)
    return schema.Verdict(
        protocol_id=protocol.id,
        protocol_fingerprint=protocol.fingerprint,
        provenance=cast(Any, protocol.provenance),
        overall=overall_of(inputs, criteria),
        claim=inputs.claim,
        headline=headline(inputs, criteria, losses, comparators),
        criteria=criteria,
        losses=losses,
        recompute=_recompute(inputs, protocol),
    )


def with_safeguards(protocol: Protocol, found: list[Judged]) -> tuple[list[Judged], list[Judged]]:
    """The criteria, with the safeguards that have become ones; and the other proven losses."""

    def counts(each: Judged) -> bool:
        if each.safeguard == "no_loss":
            return each.is_loss and "no_loss" in protocol.terms["safeguards"]
        return not (each.safeguard and each.reason == NOT_A_LIST)

    losses = [each for each in found if each.is_loss and not counts(each)]
    return list(filter(counts, found)), losses


def overall_of(inputs: Inputs, criteria: Sequence[Criterion]) -> Overall | Literal["bar_only"]:
    if not inputs.model:
        return "bar_only"
    # A criterion without a value has no decision, and so stands in the way of a pass.
    return overall(each.decision or "INSUFFICIENT_EVIDENCE" for each in counted(criteria))


def _recompute(inputs: Inputs, protocol: Protocol) -> schema.Recompute:
    body = {
        **({"model_id": inputs.model.id} if inputs.model else {}),
        "dataset_id": inputs.dataset.id,
        "protocol_id": protocol.id,
        "comparator_ids": inputs.comparator_ids,
        **({"slots": dict(sorted(inputs.slots.items()))} if inputs.slots else {}),
        **({"candidate_ids": inputs.candidate_ids} if inputs.candidates else {}),
        **({"in_full": True} if inputs.in_full else {}),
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


def headline(
    inputs: Inputs,
    criteria: Sequence[Criterion],
    losses: Sequence[Criterion],
    comparators: list[ComparatorBlock],
) -> str:
    """Any coverage short of full is named."""
    criteria, known = counted(criteria), arm_names(comparators)
    names = {each.arm: known.get(each.arm, f"{each.arm}, which was left out,") for each in criteria}
    labels = {file.label_id: file.label.name for file in inputs.target_files}
    if inputs.model:
        opening = _findings(inputs.model.name, criteria, names, labels)
        if losses:
            joint = "but" if criteria[0].decision == "PASS" else "and"
            opening[0] = f"{opening[0][:-1]}, {joint} it is {_losses(losses, known, labels)}."
        if inputs.candidates:
            opening.append(f"That allows for its being one of {len(inputs.candidates)} candidates.")
    elif names:
        must = "beat" if inputs.claim == "superiority" else "meet the protocol's rules against"
        opening = [f"A model must {must} {listed(list(names.values()))} on the same targets."]
    else:
        opening = ["None of the chosen references applies."]
    return " ".join([*opening, *_shortfalls(comparators, labels)])


def _findings(
    model: str, criteria: list[Criterion], names: dict[str, str], labels: dict[str, str]
) -> list[str]:
    """A sentence for each reference, or for several together when the model fared alike."""
    alike: dict[tuple[tuple[RuleOutcome, str], ...], list[str]] = {}
    for arm, name in names.items():
        results = tuple(
            (outcome_of(each), _title(each, labels)) for each in criteria if each.arm == arm
        )
        alike.setdefault(results, []).append(name)

    sentences: list[str] = []
    for results, references in alike.items():
        clauses: list[str] = []
        for outcome, phrase in _PHRASES.items():
            if titles := [title for result, title in results if result == outcome]:
                again = "them" if len(references) > 1 else "it"
                reference = again if clauses else listed(references)
                clauses.append(phrase.format(reference=reference, criteria=listed(titles)))
        found = ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
        sentences.append(f"{'It' if sentences else model} {found}.")
    return sentences


def _losses(losses: Sequence[Criterion], names: dict[str, str], labels: dict[str, str]) -> str:
    titles: dict[str, list[str]] = {}
    for each in losses:
        titles.setdefault(names[each.arm], []).append(_title(each, labels))
    against = [f"than {name} on {listed(each)}" for name, each in titles.items()]
    return f"proven worse {listed(against)}"


def _title(criterion: Criterion, labels: dict[str, str]) -> str:
    label = labels[criterion.label] if len(labels) > 1 else None
    about = with_class(label, criterion.of_class)
    margin = _margin_in_words(criterion) if criterion.margin else ""
    words = " ".join(filter(None, [criterion.metric, about and f"({about})", margin]))
    return with_slice(words, criterion.slice)


def _margin_in_words(criterion: Criterion) -> str:
    if criterion.kind == "superiority":
        return f"by {criterion.margin:g}"
    return f"{'by more than' if criterion.decision == 'FAIL' else 'within'} {criterion.margin:g}"


def _shortfalls(comparators: list[ComparatorBlock], labels: dict[str, str]) -> Iterator[str]:
    for block in comparators:
        if block.status == "failed":
            yield f"{block.name} could not be graded."
        for entry in block.labels:
            total, covered = entry.n_targets, entry.n_covered
            if total and covered is not None and covered < total:
                yield (
                    f"{block.name} covers only {covered:,} of the {total:,} targets of "
                    f"{labels[entry.label]} ({share(covered, total)})."
                )

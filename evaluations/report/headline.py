"""The verdict in words."""

from collections.abc import Iterator

from evaluations.inputs import Inputs
from evaluations.report.schema import ComparatorBlock, Criterion
from evaluations.report.wording import listed, share

_PHRASES = {
    "PASS": "beats {reference} on {criteria}",
    "FAIL": "does not beat {reference} on {criteria}",
    "INSUFFICIENT_EVIDENCE": "is undecided against {reference} on {criteria}",
    None: "could not be judged against {reference} on {criteria}",
}


def headline(inputs: Inputs, criteria: list[Criterion], comparators: list[ComparatorBlock]) -> str:
    """`criteria` are those that count. Any coverage short of full is named."""
    names = {block.arm: block.name for block in comparators}
    labels = {file.label_id: file.label.name for file in inputs.target_files}
    if inputs.model:
        opening = _findings(inputs.model.name, criteria, names, labels)
    else:
        opening = [f"A model must beat {listed(list(names.values()))} on the same targets."]
    return " ".join([*opening, *_shortfalls(comparators, labels)])


def _findings(
    model: str, criteria: list[Criterion], names: dict[str, str], labels: dict[str, str]
) -> list[str]:
    sentences: list[str] = []
    for arm in dict.fromkeys(criterion.arm for criterion in criteria):
        clauses: list[str] = []
        for decision, phrase in _PHRASES.items():
            titles = [
                _title(criterion, labels)
                for criterion in criteria
                if (criterion.arm, criterion.decision) == (arm, decision)
            ]
            if titles:
                reference = "it" if clauses else names.get(arm, f"{arm}, which was left out,")
                clauses.append(phrase.format(reference=reference, criteria=listed(titles)))
        sentences.append(f"{'It' if sentences else model} {', and '.join(clauses)}.")
    return sentences


def _title(criterion: Criterion, labels: dict[str, str]) -> str:
    label = labels[criterion.label] if len(labels) > 1 else None
    about = ": ".join(filter(None, [label, criterion.of_class]))
    margin = f" by {criterion.margin:g}" if criterion.margin else ""
    return f"{criterion.metric}{f' ({about})' if about else ''}{margin}"


def _shortfalls(comparators: list[ComparatorBlock], labels: dict[str, str]) -> Iterator[str]:
    for block in comparators:
        if block.status == "failed":
            yield f"{block.name} could not be graded."
        for entry in block.labels:
            if (
                entry.n_targets
                and entry.n_covered is not None
                and entry.n_covered < entry.n_targets
            ):
                yield (
                    f"{block.name} covers only {entry.n_covered:,} of the {entry.n_targets:,} "
                    f"targets of {labels[entry.label]} ({share(entry.n_covered, entry.n_targets)})."
                )

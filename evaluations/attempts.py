"""Makes it visible when someone tries until something wins."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Min, Q

from evaluations.models import Evaluation
from foundation.datasets.models import Occasion


@dataclass(frozen=True)
class Attempts:
    model_evaluations: int
    before_protocol: bool


def count_attempts(evaluations: Sequence[Evaluation]) -> dict[str, Attempts]:
    """For each, the model evaluations that have graded some of the same outcomes."""
    links = Evaluation.target_files.through.objects
    own = links.filter(evaluation__in=evaluations)
    occasions: dict[str, frozenset[str]] = defaultdict(frozenset)
    for report_id, occasion in own.values_list("evaluation_id", "targetfile__occasions__key"):
        occasions[report_id] |= {occasion}

    def on(keys: frozenset[str]) -> Q:
        return Q(targetfile__in=Occasion.objects.filter(key__in=keys).values("target_file"))

    # The database counts, since thousands of evaluations may share one set of outcomes.
    numbers = {keys: number for number, keys in enumerate(set(occasions.values()))}
    tallies = links.filter(
        on(frozenset().union(*numbers)),
        evaluation__basis=Evaluation.Basis.MODEL,
        evaluation__status=Evaluation.Status.SUCCEEDED,
    ).aggregate(
        **{
            f"count{n}": Count("evaluation", filter=on(keys), distinct=True)
            for keys, n in numbers.items()
        },
        **{
            f"first{n}": Min("evaluation__updated_at", filter=on(keys))
            for keys, n in numbers.items()
        },
    )

    def attempts(evaluation: Evaluation) -> Attempts:
        number = numbers.get(occasions[evaluation.id])
        first, protocol = tallies.get(f"first{number}"), evaluation.protocol
        return Attempts(
            model_evaluations=tallies.get(f"count{number}", 0),
            before_protocol=bool(first and protocol and first < protocol.created_at),
        )

    return {evaluation.id: attempts(evaluation) for evaluation in evaluations}

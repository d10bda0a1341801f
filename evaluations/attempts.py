"""Makes it visible when someone tries until something wins."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Aggregate, Count, Min, Q

from evaluations.models import Evaluation
from tessera_core.datasets.models import Occasion


@dataclass(frozen=True)
class AttemptCount:
    model_evaluations: int
    before_protocol: bool


def count_attempts(evaluations: Sequence[Evaluation]) -> dict[str, AttemptCount]:
    """For each, the model evaluations that have graded some of the same outcomes."""
    links = Evaluation.target_files.through.objects
    own = links.filter(evaluation__in=[each.id for each in evaluations])
    occasions: dict[str, frozenset[str]] = defaultdict(frozenset)
    declared = {}
    columns = ("evaluation_id", "targetfile__occasions__key", "evaluation__protocol__created_at")
    for report_id, occasion, protocol_time in own.values_list(*columns):
        occasions[report_id] |= {occasion}
        declared[report_id] = protocol_time

    def on(keys: frozenset[str]) -> Q:
        return Q(targetfile__in=Occasion.objects.filter(key__in=keys).values("target_file"))

    # The database counts, since thousands of evaluations may share one set of outcomes.
    numbers = {keys: number for number, keys in enumerate(set(occasions.values()))}
    wanted: dict[str, Aggregate] = {}
    for keys, number in numbers.items():
        only = on(keys) if len(numbers) > 1 else None
        wanted[f"count{number}"] = Count("evaluation", filter=only, distinct=True)
        wanted[f"first{number}"] = Min("evaluation__updated_at", filter=only)
    tallies = links.filter(
        on(frozenset().union(*numbers)),
        evaluation__basis=Evaluation.Basis.MODEL,
        evaluation__in_full=False,  # It repeats another.
        evaluation__status=Evaluation.Status.SUCCEEDED,
    ).aggregate(**wanted)

    def attempts(evaluation: Evaluation) -> AttemptCount:
        number = numbers.get(occasions[evaluation.id])
        first = tallies.get(f"first{number}")
        return AttemptCount(
            model_evaluations=tallies.get(f"count{number}", 0),
            before_protocol=bool(
                first and declared.get(evaluation.id) and first < declared[evaluation.id]
            ),
        )

    return {evaluation.id: attempts(evaluation) for evaluation in evaluations}

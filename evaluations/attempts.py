"""Makes it visible when someone tries until something wins."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Min

from evaluations.models import Evaluation


@dataclass(frozen=True)
class Attempts:
    model_evaluations: int
    before_protocol: bool


def count_attempts(evaluations: Sequence[Evaluation]) -> dict[str, Attempts]:
    """For each, the model evaluations that have graded some of the same outcomes."""
    links = Evaluation.target_files.through.objects
    own = links.filter(evaluation__in=evaluations)
    graded = links.filter(
        targetfile__occasions__key__in=own.values("targetfile__occasions__key"),
        evaluation__basis=Evaluation.Basis.MODEL,
        evaluation__status=Evaluation.Status.SUCCEEDED,
    )
    occasions = defaultdict(list)
    for report_id, occasion in own.values_list("evaluation_id", "targetfile__occasions__key"):
        occasions[report_id].append(occasion)
    graders = defaultdict(set)
    for report_id, occasion in graded.values_list("evaluation_id", "targetfile__occasions__key"):
        graders[occasion].add(report_id)
    first_graded = dict(
        graded.values_list("targetfile__occasions__key").annotate(
            first=Min("evaluation__updated_at")
        )
    )

    def attempts(evaluation: Evaluation) -> Attempts:
        shared = [occasion for occasion in occasions[evaluation.id] if occasion in first_graded]
        protocol = evaluation.protocol
        return Attempts(
            model_evaluations=len(set().union(*(graders[occasion] for occasion in shared))),
            before_protocol=protocol is not None
            and any(first_graded[occasion] < protocol.created_at for occasion in shared),
        )

    return {evaluation.id: attempts(evaluation) for evaluation in evaluations}

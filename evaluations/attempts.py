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
    """For each, the model evaluations that have graded one of its labels at the same times."""
    links = Evaluation.target_files.through.objects
    own = links.filter(evaluation__in=evaluations)
    graded = links.filter(
        targetfile__occasion__in=own.values("targetfile__occasion"),
        evaluation__basis=Evaluation.Basis.MODEL,
        evaluation__status=Evaluation.Status.SUCCEEDED,
    )
    occasions = defaultdict(list)
    for report_id, occasion in own.values_list("evaluation_id", "targetfile__occasion"):
        occasions[report_id].append(occasion)
    graders = defaultdict(set)
    for report_id, occasion in graded.values_list("evaluation_id", "targetfile__occasion"):
        graders[occasion].add(report_id)
    first_graded = dict(
        graded.values_list("targetfile__occasion").annotate(first=Min("evaluation__updated_at"))
    )

    def attempts(evaluation: Evaluation) -> Attempts:
        shared = [occasion for occasion in occasions[evaluation.id] if occasion in first_graded]
        return Attempts(
            model_evaluations=len(set().union(*(graders[occasion] for occasion in shared))),
            before_protocol=any(
                first_graded[occasion] < evaluation.protocol.created_at for occasion in shared
            ),
        )

    return {evaluation.id: attempts(evaluation) for evaluation in evaluations}

from collections.abc import Sequence
from typing import Any, Unpack

from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe
from rest_framework.decorators import action

from evaluations import serializers
from evaluations.attempts import count_attempts
from evaluations.declarations import (
    NewAutomaticEvaluation,
    NewBaselineEvaluation,
    NewEvaluation,
    NewModel,
)
from evaluations.exporting import export_route
from evaluations.models import Evaluation, Model, Verification
from evaluations.pages.contents import EXPORTS
from evaluations.report.schema import json_schema
from evaluations.services import register_model, request_evaluation, request_verification
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import writes


class Verifications(ArchivableCollection):
    """Reports computed again, and whether they came out the same."""

    queryset = Verification.objects.select_related("job", "evaluation").defer(
        "evaluation__report_json"
    )
    shape = serializers.VerificationSerializer


class Evaluations(ArchivableCollection):
    """Gradings. One that has succeeded has its `report`."""

    queryset = Evaluation.objects.select_related("job").defer("report_json", "pins")
    shape = serializers.ProofEvaluation
    detail_shape = serializers.ProofEvaluationDetail
    list_query = serializers.EvaluationQuery
    export = export_route(EXPORTS)

    def annotate(self, records: Sequence[Any]) -> None:
        attempts = count_attempts(records)
        for evaluation in records:
            evaluation.attempts = attempts[evaluation.id]

    @writes(202)
    def create(self, **body: Unpack[NewEvaluation]) -> Evaluation:
        """Grade a model. A repeat returns the same evaluation, and relaunches it if it failed."""
        return request_evaluation(self.actor, **body)

    @action(["POST"], detail=False, url_path=":baseline")
    @writes(202)
    def baseline(self, **body: Unpack[NewBaselineEvaluation]) -> Evaluation:
        """Measure the bar: the protocol's checks and comparators, before there is a model."""
        return request_evaluation(self.actor, **body)

    @action(["POST"], detail=True, url_path=":verify")
    @writes(202, answers_as=Verifications)
    def verify(self, id: str) -> Verification:
        """Compute the report again from its stored inputs, and compare fingerprints."""
        return request_verification(self.actor, id)


class Models(ArchivableCollection):
    """Candidates, each registered as the scores that it gave."""

    queryset = Model.objects.select_related("job", "promotion").defer("promotion__report_json")
    shape = serializers.ModelSerializer

    @writes(202)
    def create(self, **body: Unpack[NewModel]) -> Model:
        """Register an upload as a model. Poll it until its `status` is `ready` or `failed`."""
        return register_model(self.actor, **body)

    @action(["POST"], detail=True, url_path="/signals-evaluations")
    @writes(202, answers_as=Evaluations)
    def signals_evaluations(self, id: str, **body: Unpack[NewAutomaticEvaluation]) -> Evaluation:
        """Grade the model against the reference checks, with G1 and no protocol."""
        return request_evaluation(self.actor, model_id=id, **body)


@require_safe
def report_schema(request: HttpRequest, basis: str) -> JsonResponse:
    return JsonResponse(json_schema(basis), content_type="application/schema+json")

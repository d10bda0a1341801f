"""The job that validates a model, and then starts its automatic evaluation."""

from contextlib import suppress

from django.db import transaction

from comparators.scores import first_findings
from evaluations.models import Model
from evaluations.services import request_evaluation
from tessera_core.entities.coordination import after_erasures
from tessera_core.errors import Refusal
from tessera_core.jobs.runner import Attempt, finish
from tessera_core.projects.access import Actor


@after_erasures
def validate_model(model: Model, attempt: Attempt) -> None:
    fields = first_findings(model, attempt)
    if model.dataset:
        finish(model.dataset)
    with transaction.atomic():
        attempt.succeed(**fields)
        if model.dataset:
            # The model is sound even if this is refused. Asking for the evaluation says why.
            with suppress(Refusal):
                request_evaluation(Actor.automatic(model.environment), model_id=model.id)

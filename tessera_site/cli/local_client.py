"""The client's work done in this process, on the local data folder, with its jobs run inline."""

import threading
from typing import Any

from django.db import connection
from rest_framework.exceptions import ValidationError

from evaluations.api import Evaluations
from evaluations.bakeoffs.serializers import BakeoffSerializer, NewBakeoff
from evaluations.bakeoffs.services import start_bakeoff
from evaluations.models import Evaluation
from evaluations.serializers import ProofEvaluationDetail, VerificationSerializer
from evaluations.services import request_verification
from foundation.errors import NotFound, refusal_from
from foundation.jobs.models import Job, JobSubject
from foundation.jobs.runner import finish
from foundation.web.envelope import handle_exception
from foundation.web.viewsets import validated
from tessera_site.cli.local import operator
from tessera_site.cli.local_suites import LocalSuites
from tessera_site.client.base import BaseClient, Json


class LocalClient(LocalSuites, BaseClient):
    def evaluation(self, report_id: str) -> Json:
        evaluation = self._actor.get(Evaluation.objects.all(), report_id)
        Evaluations().annotate([evaluation])
        return ProofEvaluationDetail(evaluation).data

    def _run_bakeoff(self, body: Json, *, is_check: bool) -> Json:
        try:
            fields = validated(NewBakeoff, body)
        except ValidationError as error:
            raise refusal_from(handle_exception(error, {}).data["error"]) from None
        return BakeoffSerializer(
            self._finished(start_bakeoff(self._actor, is_check=is_check, **fields))
        ).data

    def _run_verification(self, report_id: str) -> Json:
        evaluation = Evaluation.objects.filter(id=report_id).first()
        if evaluation is None:
            raise NotFound("evaluation_not_found", f"This data folder has no report {report_id}.")
        actor = operator(evaluation.environment.project, evaluation.environment.name)
        return VerificationSerializer(self._finished(request_verification(actor, report_id))).data

    def _finished(self, subject: JobSubject) -> Any:
        done = threading.Event()
        progress = Job.objects.filter(id=subject.job_id or 0).values_list("progress", flat=True)

        def watch() -> None:
            while self.on_progress and not done.wait(0.1):
                self.on_progress(progress.get())
            connection.close()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            finish(subject)
        finally:
            done.set()
            watcher.join()
        return subject

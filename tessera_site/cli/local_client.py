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
from foundation.projects.services import ensure_project
from foundation.uploads.services import abandon_upload, open_upload, receive_bytes
from foundation.web.envelope import handle_exception
from foundation.web.viewsets import validated
from tessera_site.cli.local import OPERATOR, operator
from tessera_site.client.base import BaseClient, Json
from tessera_site.client.files import Table, opened


class LocalClient(BaseClient):
    def __init__(self) -> None:
        self._actor = operator(ensure_project("default", by=OPERATOR))
        self._upload_ids: list[str] = []

    def __enter__(self) -> "LocalClient":
        return self

    def __exit__(self, *_: object) -> None:
        # Otherwise every run would leave another copy of its files behind.
        for upload_id in self._upload_ids:
            abandon_upload(self._actor, upload_id)

    def upload(self, table: Table, *, for_source: bool = False) -> str:
        with opened(table) as content:
            upload = open_upload(
                self._actor,
                file_name=content.file_name,
                format=content.format,
                is_for_source=for_source,
            )
            self._upload_ids.append(upload.id)
            return receive_bytes(upload, stream=content.stream, size=content.size).id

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

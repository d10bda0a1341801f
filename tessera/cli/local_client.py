"""The client's work done in this process, on the local data folder, with its jobs run inline."""

import threading
from typing import Any

from django.db import connection
from rest_framework.exceptions import ValidationError

from evaluations.api import Evaluations
from evaluations.backtests.models import Backtest
from evaluations.backtests.serializers import BacktestDetail, NewBacktest
from evaluations.backtests.services import request_backtest
from evaluations.models import Evaluation
from evaluations.serializers import ProofEvaluationDetail, VerificationSerializer
from evaluations.services import request_verification
from tessera.cli.local import operator
from tessera.cli.local_suites import LocalSuites
from tessera_core.entities.api import BatchDeletion, Deletions, DeletionSerializer
from tessera_core.entities.services import delete_entities
from tessera_core.errors import InvalidArgument, NotFound, refusal_from
from tessera_core.jobs.models import Job, JobSubject
from tessera_core.jobs.runner import finish
from tessera_core.projects import archiving
from tessera_core.projects.archivable import kind_of
from tessera_core.projects.models import Project
from tessera_core.projects.services import find_project
from tessera_core.purges.api import NewPurge, PurgeSerializer
from tessera_core.purges.models import Purge
from tessera_core.purges.services import confirm_purge, request_purge
from tessera_core.uploads.models import Upload
from tessera_core.web.archiving import ArchivingMany, UnarchivingMany
from tessera_core.web.envelope import handle_exception
from tessera_core.web.serializers import Shape
from tessera_core.web.viewsets import validated
from tessera_flows.bakeoffs.serializers import BakeoffSerializer, NewBakeoff
from tessera_flows.bakeoffs.services import start_bakeoff
from tessera_site.client.base import BaseClient, Format
from tessera_site.client.failures import Json, succeeded


class LocalClient(LocalSuites, BaseClient):
    def evaluation(self, report_id: str) -> Json:
        self._enter_project_of(report_id)
        evaluation = self._actor.get(Evaluation.objects.all(), report_id)
        Evaluations().annotate([evaluation])
        return ProofEvaluationDetail(evaluation).data

    def _run_bakeoff(self, body: Json, *, is_check: bool) -> Json:
        fields = _validated(NewBakeoff, body)
        return BakeoffSerializer(
            self._finished(start_bakeoff(self._actor, is_check=is_check, **fields))
        ).data

    def _run_verification(self, report_id: str) -> Json:
        self._enter_project_of(report_id)
        verification = request_verification(self._actor, report_id)
        return VerificationSerializer(self._finished(verification)).data

    def _run_backtest(self, body: Json) -> Json:
        backtest = request_backtest(self._actor, **_validated(NewBacktest, body))
        return BacktestDetail(self._finished(backtest)).data

    def _run_deletion(self, entity_type: str, body: Json) -> Json:
        fields = _validated(BatchDeletion, body)
        deletion = self._finished(delete_entities(self._actor, entity_type=entity_type, **fields))
        Deletions().annotate([deletion])
        return DeletionSerializer(deletion).data

    def enter(self, project: str | None, environment: str) -> None:
        """Unless it is named, the only project that has ever stored a file."""
        in_use = Project.objects.filter(environments__in=Upload.objects.values("environment"))
        names = [project] if project else sorted(set(in_use.values_list("name", flat=True)))
        if len(names) > 1:
            raise InvalidArgument(
                "project_required",
                f"Name a project with --project. This data folder has: {', '.join(names)}.",
            )
        chosen = find_project(names[0]) if names else self._actor.environment.project
        self._actor = operator(chosen, environment)

    def export(self, record_id: str, format: Format) -> bytes:
        # These load the templates' machinery, which most commands never need.
        from evaluations.backtests.contents import EXPORTS as BACKTEST_EXPORTS
        from evaluations.pages.contents import EXPORTS

        if record_id.startswith(Backtest.id_prefix):
            return BACKTEST_EXPORTS[format].of(self._actor.get(Backtest.objects.all(), record_id))
        return EXPORTS[format].of(self._actor.get(Evaluation.objects.all(), record_id))

    def _change_records(self, verb: str, body: Json) -> list[str]:
        if verb == "archive":
            fields = self._about_records(ArchivingMany, body)
            return archiving.archive(self._actor, **fields)
        fields = self._about_records(UnarchivingMany, body)
        return archiving.unarchive(self._actor, **fields)

    def _run_purge(self, body: Json) -> Json:
        fields = self._about_records(NewPurge, body)
        return PurgeSerializer(self._finished(request_purge(self._actor, **fields))).data

    def confirm_purge(self, purge_id: str) -> Json:
        self._enter_project_of(purge_id, Purge)
        return succeeded(PurgeSerializer(self._finished(confirm_purge(self._actor, purge_id))).data)

    def _about_records(self, shape: type[Shape], body: Json) -> Json:
        fields = _validated(shape, body)
        for record_id in fields.get("record_ids", ())[:1]:
            self._enter_project_of(record_id, kind_of(record_id))
        return fields

    def _enter_project_of(self, record_id: str, kind: Any = Evaluation) -> None:
        """Whoever has the data folder has every project, so a record's id is enough."""
        record = kind.objects.filter(id=record_id).only("environment").first()
        if record is None:
            name = kind._meta.verbose_name
            noun = "report" if kind is Evaluation else name
            raise NotFound(f"{name}_not_found", f"This data folder has no {noun} {record_id}.")
        self._actor = operator(record.environment.project, record.environment.name)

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


def _validated(shape: type[Shape], body: Json) -> Json:
    try:
        return validated(shape, body)
    except ValidationError as error:
        raise refusal_from(handle_exception(error, {}).data["error"]) from None

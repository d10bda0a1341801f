"""Uploads and comparisons in this process. They start faster without the API's machinery."""

from typing import Any

from django.db import connection

from tessera.data_folder import OPERATOR, operator
from tessera_core.jobs.runner import finish
from tessera_core.projects.access import Actor
from tessera_core.projects.services import ensure_project
from tessera_core.uploads.services import abandon_upload, open_upload, receive_bytes
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.results import Compared
from tessera_flows.suites.services import find_comparison, register_case_run, request_comparison
from tessera_site.client.failures import JobFailed
from tessera_site.client.files import Content
from tessera_site.client.suites import SuiteClient


class LocalSuites(SuiteClient):
    def __init__(self) -> None:
        self._actor = operator(ensure_project("default", by=OPERATOR))
        self._uploads: list[tuple[Actor, str]] = []

    def __exit__(self, *_: object) -> None:
        # Otherwise every run would leave another copy of its files behind.
        while self._uploads:
            abandon_upload(*self._uploads.pop())

    def _upload(self, content: Content, for_source: bool) -> str:
        upload = open_upload(
            self._actor,
            file_name=content.file_name,
            format=content.format,
            is_for_source=for_source,
        )
        self._uploads.append((self._actor, upload.id))
        return receive_bytes(upload, stream=content.stream, size=content.size, part=content.part).id

    def _leave_thread(self) -> None:
        connection.close()

    def _register_run(self, **body: Any) -> str:
        run = register_case_run(self._actor, **body)
        _settle(run, name=run.name)
        return run.id

    def _run_comparison(self, **body: Any) -> Compared:
        return _result_of(request_comparison(self._actor, **body))

    def _find_comparison(self, reference: str) -> Compared:
        return _result_of(find_comparison(self._actor, reference))


def _result_of(comparison: Comparison) -> Compared:
    _settle(comparison)
    assert comparison.result
    return comparison.result


def _settle(record: CaseRun | Comparison, **fields: str) -> None:
    finish(record)
    if record.failure:
        raise JobFailed(record.failure | fields)

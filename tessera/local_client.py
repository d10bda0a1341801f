"""The client with no server: it calls the API's views in this process, and runs their jobs."""

import re
import threading
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from django.db import connection
from django.http import QueryDict
from django.urls import resolve
from rest_framework.exceptions import ValidationError

from evaluations.models import Evaluation
from tessera.data_folder import operator
from tessera.local_suites import LocalSuites
from tessera_core.errors import InvalidArgument, NotFound, refusal_from
from tessera_core.jobs.models import Job
from tessera_core.jobs.runner import finish
from tessera_core.notifications.scheduling import send_due_here
from tessera_core.projects.access import Actor
from tessera_core.projects.archivable import kind_of
from tessera_core.projects.models import Project
from tessera_core.projects.services import find_project
from tessera_core.uploads.models import Upload
from tessera_core.web.envelope import handle_exception
from tessera_site import api
from tessera_site.client.base import BaseClient
from tessera_site.client.failures import Json

_COLLECTIONS: dict[str, Any] = {prefix: view for prefix, view, _ in api.router.registry}


@dataclass(frozen=True)
class _LocalRequest:
    """As much of a request as the views read."""

    auth: Actor
    method: str
    data: Json
    query_params: QueryDict
    headers: dict[str, str] = field(default_factory=dict)


class LocalClient(LocalSuites, BaseClient):
    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        if error[:1] != (KeyboardInterrupt,):
            send_due_here()

    def enter(self, project: str | None, environment: str | None) -> None:
        """Unless it is named, the only project that has ever stored a file."""
        in_use = Project.objects.filter(environments__in=Upload.objects.values("environment"))
        names = [project] if project else sorted(set(in_use.values_list("name", flat=True)))
        if len(names) > 1:
            raise InvalidArgument(
                "project_required",
                f"Name a project with --project. This data folder has: {', '.join(names)}.",
            )
        chosen = find_project(names[0]) if names else self._actor.environment.project
        self._actor = operator(chosen, environment or "live")

    def get(self, path: str) -> Json:
        return dict(self._call("GET", path, {}).data)

    def post(self, path: str, body: Json | None = None) -> Json:
        return dict(self._call("POST", path, body or {}).data)

    def wait(self, path: str) -> Json:
        subject, done = self._record_at(path), threading.Event()
        progress = Job.objects.filter(id=subject.job_id or 0).values_list("progress", flat=True)

        def watch() -> None:
            while self.on_progress and not done.wait(0.1):
                self._show_job(path, progress.get())
            connection.close()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            finish(subject)
        finally:
            done.set()
            watcher.join()
        return self.get(path)

    def _while_uploading(self) -> None:
        import_module("tessera_flows.bakeoffs.running")

    def _download(self, path: str) -> bytes:
        return bytes(self._call("GET", path, {}).getvalue())

    def _call(self, method: str, address: str, body: Json) -> Any:
        path, _, query = address.partition("?")
        self._record_at(path)
        for record_id in filter(None, body.get("record_ids", ())[:1]):  # The view refuses a blank.
            self._enter_project_of(record_id, kind_of(record_id))
        route = resolve(f"/{path}", api.__name__)
        request = _LocalRequest(self._actor, method, body, QueryDict(query))
        view: Any = route.func
        handler = getattr(view.cls(request=request), view.actions[method.lower()])
        try:
            return handler(request, **route.kwargs)
        except ValidationError as error:
            raise refusal_from(handle_exception(error, {}).data["error"]) from None

    def _record_at(self, path: str) -> Any:
        """The one that the path names, if any. The client is then in its project."""
        found = re.match("([^/]+)/([^/:]*)", path)
        if found and found[1] in _COLLECTIONS:
            return self._enter_project_of(unquote(found[2]), _COLLECTIONS[found[1]].queryset.model)
        return None

    def _enter_project_of(self, record_id: str, kind: Any) -> Any:
        """Whoever has the data folder has every project, so a record's id is enough."""
        record = kind.objects.filter(id=record_id).only("environment").first()
        if record is None:
            name = kind._meta.verbose_name
            noun = "report" if kind is Evaluation else name
            raise NotFound(f"{name}_not_found", f"This data folder has no {noun} {record_id}.")
        self._actor = operator(record.environment.project, record.environment.name)
        return record

"""The buttons that archive a record of any kind, and bring it back."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponseBase

from tessera_core.errors import NotFound
from tessera_core.pages.base import Action
from tessera_core.pages.routes import below, record_url
from tessera_core.projects.archivable import Standing, kind_of
from tessera_core.projects.archiving import archive, unarchive


class Archive(Action):
    section = "overview"
    service: Any = staticmethod(archive)
    done = "Archived"

    def dispatch(self, request: HttpRequest, *args: Any, **path: Any) -> HttpResponseBase:
        try:
            self.queryset = kind_of(path["id"])._default_manager.all()
        except NotFound:
            raise Http404 from None
        return super().dispatch(request, *args, **path)

    def act(self) -> str:
        with_inputs = "with_inputs" in self.request.POST
        count = len(self.service(self.actor, [self.record.id], with_inputs=with_inputs))
        return f"{self.done} {count:,} record{'' if count == 1 else 's'}."

    def then(self) -> str:
        if self.record.standing != Standing.PART:
            return super().then()
        source_id = getattr(self.record, "source_id", "")  # A part has no page of its own.
        return record_url(source_id) if source_id else "/"


class Unarchive(Archive):
    service = staticmethod(unarchive)
    done = "Brought back"


pages = [
    below("records", "archive", Archive, name="archive"),
    below("records", "unarchive", Unarchive, name="unarchive"),
]

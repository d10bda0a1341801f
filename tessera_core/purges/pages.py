from collections.abc import Sequence
from typing import Any

from tessera_core.declarations import MOST_DAYS
from tessera_core.pages import fields
from tessera_core.pages.base import Action, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import of_record, scoped
from tessera_core.projects.models import Role
from tessera_core.purges.api import NewPurge
from tessera_core.purges.models import Purge
from tessera_core.purges.services import confirm_purge, request_purge


def preview_fields() -> dict[str, Any]:
    """The admin console asks the same."""
    return {
        "record_ids": fields.lines(
            "Records", "An id on each line. With none, all that is archived."
        ),
        "archived_days": fields.whole(
            "Or only what has been archived for this many days", min_value=0, max_value=MOST_DAYS
        ),
        "with_inputs": fields.switch("Also the archived records that these were made from"),
        "include_reported": fields.switch("Also the inputs of reports that are not archived"),
    }


def preview_request(values: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in values.items() if value is not None}
    return ({} if "record_ids" in given else {"archived_days": 0}) | given | {"validate_only": True}


class PurgeList(ListPage):
    section = "purges"
    template = "purges/list.html"
    about = "Stored files of archived records that were removed, and previews of that."
    add = "Purge stored files"
    role_to_add = Role.ADMIN
    queryset = Purge.objects.defer("records", "kept", "report_ids", "keys")
    searched = ("id",)
    filters = [Filter.by("status", Purge.Status.values)]


class PreviewPurge(FormPage):
    """`?id=` names a record to begin with."""

    section = "purges"
    role = Role.ADMIN
    title = "Purge stored files"
    about = "You see first what would go: only archived records, and none that is in use."
    button = "Show what would go"
    declaration = NewPurge

    def sections(self) -> Sequence[Section]:
        return [Section("What to purge", preview_fields())]

    def initial(self) -> dict[str, Any]:
        return {"record_ids": self.request.GET.get("id"), "with_inputs": True}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return preview_request(values)

    def submit(self, **body: Any) -> Purge:
        return request_purge(self.actor, **body)


class PurgePage(RecordPage):
    section = "purges"
    template = "purges/detail.html"
    title = "Purge"
    waiting = "Removing the files."
    queryset = Purge.objects.select_related("job").defer("keys")


class Confirm(Action):
    section = "purges"
    role = Role.ADMIN
    queryset = Purge.objects.only("environment")

    def act(self) -> str:
        confirm_purge(self.actor, self.record.id)
        return ""


pages = [
    scoped("purges", PurgeList),
    scoped("purges/new", PreviewPurge),
    *of_record("purges", Purge.id_prefix, PurgePage, {"confirm": Confirm}),
]

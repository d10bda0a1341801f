from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q

from comparators.models import ScoreFile
from tessera_core.declarations import EntityType
from tessera_core.entities.api import BatchDeletion
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.services import confirm_deletion, declared_entity_types, delete_entities
from tessera_core.entities.wording import WHY, places
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.base import Action, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import of_record, record_url, scoped
from tessera_core.projects.models import Role
from tessera_core.uploads.models import Upload

_IN_A_REPORT = "A slice or a class has the id as its name. A report is never rewritten."
_KINDS = {
    "src": "A source",
    "ds": "A dataset",
    "dlv": "A delivery",
    "run": "A case run",
    "rpt": "A report",
    "bkt": "A backtest",
    "reports": "Reports",
    "artifacts": "Fitted reference checks",
}
_TO_REVIEW = Part.objects.filter(~Q(review_reason="") | Q(status=Progress.FAILED))
_NEEDS_REVIEW = Exists(_TO_REVIEW.filter(deletion=OuterRef("pk"))) | ~Q(warning="")


class DeletionList(ListPage):
    section = "deletions"
    template = "deletions/list.html"
    about = "Entities removed from every stored file. Their ids are not kept."
    add = "Delete entities"
    role_to_add = Role.ADMIN
    queryset = Deletion.objects.filter(validate_only=False).annotate(is_flagged=_NEEDS_REVIEW)
    searched = ("id", "entity_type")
    filters = [
        Filter.by("status", Progress.values),
        Filter("result", {"needs_review": Q(is_flagged=True), "clean": Q(is_flagged=False)}),
    ]


class DeletionPage(RecordPage):
    section = "deletions"
    template = "deletions/detail.html"
    waiting = "Going through the files."
    queryset = Deletion.objects.select_related("job")

    @property
    def title(self) -> str:
        count = self.record.entity_count
        whom = f"{count:,} {'entity' if count == 1 else 'entities'}"
        return f"Preview of deleting {whom}" if self.record.validate_only else f"Deletion of {whom}"

    def context(self) -> dict[str, Any]:
        parts = self.record.parts.order_by("subject_id")
        subjects = parts.values("subject_id")
        uploads = Upload.objects.in_bulk(part.subject_id for part in parts)
        users = dict(ScoreFile.objects.filter(upload__in=subjects).values_list("upload_id", "id"))
        rows = [
            {
                "part": part,
                "why": (part.failure or {}).get("message")
                or (_IN_A_REPORT if _is_of_a_report(part) else WHY.get(part.review_reason)),
                "name": upload.file_name
                if upload
                else _KINDS.get(part.subject_id.partition("_")[0]),
                "owner": (upload and (upload.source_id or users.get(upload.id))) or part.subject_id,
            }
            for part in parts
            for upload in [uploads.get(part.subject_id)]
        ]
        return {
            "unmatched": places(self.record.unmatched_positions or ()),
            "untyped": places(self.record.untyped_positions),
            "similar": places(self.record.similar_positions),
            "to_review": [row for row in rows if row["part"].needs_review],
            "changed": [row for row in rows if row["part"].outcome != Part.Outcome.UNTOUCHED],
            "untouched": sum(part.outcome == Part.Outcome.UNTOUCHED for part in parts),
        }


def _is_of_a_report(part: Part) -> bool:
    return part.subject_id.startswith(("rpt_", "bkt_"))


class ConfirmDeletion(Action):
    section = "deletions"
    role = Role.ADMIN
    queryset = Deletion.objects.all()
    _started: Deletion | None = None

    def act(self) -> str:
        if "understood" not in self.request.POST:
            raise InvalidArgument("invalid_value", "Tick the box to say that you understand.")
        include_untyped = "include_untyped" in self.request.POST
        self._started = confirm_deletion(
            self.actor, self.record.id, include_untyped=include_untyped
        )
        return ""

    def then(self) -> str:
        return record_url((self._started or self.record).id)


class NewDeletion(BatchDeletion):
    entity_type: EntityType


class DeleteEntities(FormPage):
    section = "deletions"
    button = "Show what would be cut"
    role = Role.ADMIN
    title = "Delete entities"
    about = "They go from every stored file of this environment, and from any that comes later."
    declaration = NewDeletion

    def sections(self) -> Sequence[Section]:
        environment = self.actor.environment
        where = f"{environment.project.name} ({environment.name})"
        known = declared_entity_types(environment.id)
        asked = {
            "entity_type": fields.suggested(
                "Entity type", known, example="customer", required=True
            ),
            "entity_ids": fields.lines(
                "Ids", "A line each, as the files spell them.", required=True
            ),
        }
        return [Section(f"In {where}", asked)]

    def initial(self) -> dict[str, Any]:
        known = declared_entity_types(self.actor.environment.id)
        return {"entity_type": known[0] if len(known) == 1 else ""}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in ("entity_type", "entity_ids")}

    def submit(self, **body: Any) -> Deletion:
        body["validate_only"] = True
        return delete_entities(self.actor, **body, awaits_confirmation=True)


pages = [
    scoped("deletions", DeletionList),
    scoped("deletions/new", DeleteEntities),
    *of_record("deletions", "del", DeletionPage, {"confirm": ConfirmDeletion}),
]

from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q

from comparators.models import ScoreFile
from foundation.datasets.models import Source
from foundation.entities.api import BatchDeletion
from foundation.entities.models import UNKNOWN_TYPE, Deletion, Part, Progress
from foundation.entities.services import delete_entities
from foundation.pages import fields
from foundation.pages.base import RecordPage
from foundation.pages.forms import FormPage, Section
from foundation.pages.lists import Filter, ListPage
from foundation.pages.routes import of_record, scoped
from foundation.projects.models import Role
from foundation.uploads.models import Upload
from foundation.web.fields import EntityType

_REPLACE = "Its rows are never read, but the file is still stored."
WHY = {
    "named_by_other_rows": "Another entity's row names it, perhaps as a referrer. That row stays.",
    "id_in_ragged_row": "The id is in a row with too few or too many cells.",
    "id_in_header": "The id is in the file's header or title rows.",
    "id_in_metadata": f"The id is in Parquet metadata that cannot be rewritten. {_REPLACE}",
    "unfaithful_rewrite": f"A rewrite would have changed other rows. {_REPLACE}",
    "unreadable_file": "The file cannot be read as a table, and its bytes hold the id.",
    "unsearchable_file": "The file cannot be searched, so it may hold the id.",
}
_IN_A_REPORT = "A slice or a class has the id as its name. A report is never rewritten."
_KINDS = {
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
    queryset = Deletion.objects.annotate(is_flagged=_NEEDS_REVIEW)
    searched = ("id", "entity_type")
    filters = [
        Filter.by("status", Progress.values),
        Filter("result", {"needs_review": Q(is_flagged=True), "clean": Q(is_flagged=False)}),
    ]


class DeletionPage(RecordPage):
    section = "deletions"
    template = "deletions/detail.html"
    waiting = "Rewriting the files that hold them."
    queryset = Deletion.objects.select_related("job")

    @property
    def title(self) -> str:
        count = self.record.entity_count
        return f"Deletion of {count:,} {'entity' if count == 1 else 'entities'}"

    def context(self) -> dict[str, Any]:
        parts = self.record.parts.exclude(subject_id=Part.SEARCH).order_by("subject_id")
        subjects = parts.values("subject_id")
        uploads = Upload.objects.in_bulk(part.subject_id for part in parts)
        users = dict(ScoreFile.objects.filter(upload__in=subjects).values_list("upload_id", "id"))
        rows = [
            {
                "part": part,
                "why": (part.failure or {}).get("message")
                or (WHY.get(part.review_reason) if upload else _IN_A_REPORT),
                "name": upload.file_name
                if upload
                else _KINDS.get(part.subject_id.partition("_")[0]),
                "owner": (upload and (upload.source_id or users.get(upload.id))) or part.subject_id,
            }
            for part in parts
            for upload in [uploads.get(part.subject_id)]
        ]
        return {
            "to_review": [row for row in rows if row["part"].needs_review],
            "changed": [row for row in rows if row["part"].outcome != Part.Outcome.UNTOUCHED],
            "untouched": sum(part.outcome == Part.Outcome.UNTOUCHED for part in parts),
        }


class NewDeletion(BatchDeletion):
    entity_type = EntityType()


class DeleteEntities(FormPage):
    section = "deletions"
    template = "deletions/new.html"
    role = Role.ADMIN
    title = "Delete entities"
    about = "They go from every stored file of this environment, and from any that comes later."
    shape = NewDeletion

    def sections(self) -> Sequence[Section]:
        environment = self.actor.environment
        where = f"{environment.project.name} ({environment.name})"
        asked = {
            "entity_type": fields.suggested("Entity type", self._known_types(), required=True),
            "entity_ids": fields.lines(
                "Ids", "A line each, as the files spell them.", required=True
            ),
            "understood": fields.switch("I understand that this cannot be undone", required=True),
        }
        return [Section(f"In {where}", asked)]

    def _known_types(self) -> list[str]:
        kinds: list[Any] = [Source, ScoreFile]
        return sorted(
            {
                name
                for kind in kinds
                for name in self.actor.visible(
                    kind.objects.values_list("entity_type", flat=True)
                ).distinct()
                if name
            }
        )

    def initial(self) -> dict[str, Any]:
        known = self._known_types()
        named = [name for name in known if name != UNKNOWN_TYPE] or known
        return {"entity_type": named[0] if len(named) == 1 else ""}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in ("entity_type", "entity_ids")}

    def submit(self, **body: Any) -> Deletion:
        return delete_entities(self.actor, **body)


pages = [
    scoped("deletions", DeletionList),
    scoped("deletions/new", DeleteEntities),
    *of_record("deletions", "del", DeletionPage),
]

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from foundation.pages import fields
from foundation.pages.base import RecordPage
from foundation.pages.forms import FormPage, Section
from foundation.pages.lists import Filter, ListPage
from foundation.pages.routes import of_record, scoped
from foundation.uploads.pages import Files, store_file
from foundation.web.viewsets import validated
from suites.models import CaseRun, Comparison
from suites.serializers import CaseRunNames
from suites.services import register_case_run

_COMPARISONS_SHOWN = 10


class CaseRunList(ListPage):
    section = "case-runs"
    template = "suites/runs.html"
    about = "Runs of a test suite, with a row for each case."
    add = "Add a case run"
    queryset = CaseRun.objects.defer("columns")
    filters = [Filter.by("status", CaseRun.Status.values)]


class CaseRunPage(RecordPage):
    section = "case-runs"
    template = "suites/run.html"
    waiting = "Checking every row of the file."
    queryset = CaseRun.objects.select_related("job", "upload")

    def context(self) -> dict[str, Any]:
        of_it = Comparison.objects.filter(Q(candidate=self.record) | Q(baseline=self.record))
        latest = self.actor.visible(of_it).select_related("candidate", "baseline")
        return {"comparisons": latest.order_by("-created_at")[:_COMPARISONS_SHOWN]}


class AddCaseRun(FormPage):
    section = "case-runs"
    title = "Add a case run"
    button = "Add"

    def sections(self) -> Sequence[Section]:
        drop = Files("CSV, JSON Lines or Parquet file", for_source=True, required=True)
        names = {
            "name": fields.text("Name", "Left empty, it is the file's."),
            "entity_type": fields.text(
                "Entity type",
                "What the ids name. Left empty, deletions of any type apply to them.",
                example="question",
            ),
        }
        about = (
            "A row for each case: its `case_id`, and a column for each metric. It may also have "
            "`latency_ms`, `error`, `excluded`, `group_id`, and `label` with `score`. Other text, "
            "such as prompts, is not kept."
        )
        return [Section("File", {"file": drop}, about), Section("About it", names)]

    def submit(self, **values: Any) -> CaseRun:
        [file] = values.pop("file")
        names = validated(CaseRunNames, values)
        upload = store_file(self.actor, file, is_for_source=True)
        return register_case_run(self.actor, upload_id=upload.id, **names)


pages = [
    scoped("case-runs", CaseRunList),
    scoped("case-runs/new", AddCaseRun),
    *of_record("case-runs", CaseRun.id_prefix, CaseRunPage),
]

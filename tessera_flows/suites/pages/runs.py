from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Q

from tessera_core.datasets.declarations import COMPARISONS
from tessera_core.datasets.pages.sources import spell_conditions, type_conditions
from tessera_core.pages import fields
from tessera_core.pages.base import RecordPage
from tessera_core.pages.forms import FormPage, Section, flattened, grid
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import of_record, scoped
from tessera_core.remedies import Remedy
from tessera_core.uploads.pages import FilesField, store_file
from tessera_core.web.serializers import validated
from tessera_flows.suites.declarations import CaseRunOptions
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.services import register_case_run

_COMPARISONS_SHOWN = 10
_SPARE_CONDITIONS = 3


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
        run = self.record
        return {
            "comparisons": latest.order_by("-created_at")[:_COMPARISONS_SHOWN],
            "attempts": (run.row_count or 0) > (run.case_count or 0) + run.erased_count,
            "ways_on": _remedies(run),
        }


class AddCaseRun(FormPage):
    """`?like=` names a run to start from, and `&remedy=` which of its remedies to apply."""

    section = "case-runs"
    title = "Add a case run"
    button = "Add"

    def sections(self) -> Sequence[Section]:
        drop = FilesField("CSV, JSON, Parquet or Excel file", for_source=True, required=True)
        names = {
            "name": fields.text("Name", "Left empty, it is the file's."),
            "id_column": fields.text(
                "Id column", "What names a case in both runs. Left empty, it is found."
            ),
            "entity_type": fields.text(
                "Entity type",
                "What the ids name. Deletions of that type then apply to them, and no others.",
                example="question",
            ),
        }
        about = (
            "What lm-evaluation-harness, promptfoo, Ragas or Inspect wrote, or a row for each "
            "case: its `case_id`, and a column for each metric. It may also have `latency_ms`, "
            "`error`, `excluded`, `group_id`, and `label` with `score`. Other text, such as "
            "prompts, is not kept."
        )
        rows = range(len(self.earlier.get("where", ())) + _SPARE_CONDITIONS)
        where = grid(
            "Which rows are this run",
            "All of them, unless the file has several filters, prompts or models.",
            ["", "Column", "Comparison", "Value"],
            [(f"Condition {row + 1}", "", _condition_fields(row)) for row in rows],
            unfolds_by="Conditions",
        )
        return [Section("File", {"file": drop}, about), Section("About it", names), where]

    @cached_property
    def earlier(self) -> dict[str, Any]:
        if not (like := self.request.GET.get("like")):
            return {}
        run = self.actor.get(CaseRun.objects.all(), like)
        given = {"id_column": run.id_column, "entity_type": run.entity_type, "where": run.where}
        remedy = {str(n): each for n, each in enumerate(_remedies(run))}.get(
            self.request.GET.get("remedy", "")
        )
        if remedy and "where" in remedy.settings:
            blank = {"value": ""} if remedy.is_example else {}
            given["where"] = [*run.where, *(each | blank for each in remedy.settings["where"])]
        elif remedy and not remedy.is_example:
            given |= remedy.settings
        return given

    def initial(self) -> dict[str, Any]:
        return spell_conditions(flattened(self.earlier))

    def submit(self, **values: Any) -> CaseRun:
        [file] = values.pop("file")
        type_conditions(values, given=self.earlier)
        options = validated(CaseRunOptions, values)
        upload = store_file(self.actor, file, is_for_source=True)
        return register_case_run(self.actor, upload_id=upload.id, **options)


def _remedies(run: CaseRun) -> list[Remedy]:
    return [Remedy(**each) for each in (run.failure or {}).get("remedies", ())]


def _condition_fields(row: int) -> dict[str, forms.Field]:
    of = f"of condition {row + 1}"
    return {
        f"where.{row}.column": fields.text(f"Column {of}", example="column"),
        f"where.{row}.comparison": fields.one_of(f"Comparison {of}", COMPARISONS, blank="…"),
        f"where.{row}.value": fields.text(f"Value {of}", example="value"),
    }


pages = [
    scoped("case-runs", CaseRunList),
    scoped("case-runs/new", AddCaseRun),
    *of_record("case-runs", CaseRun.id_prefix, CaseRunPage),
]

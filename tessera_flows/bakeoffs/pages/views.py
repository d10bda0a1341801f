from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from metrics_core.registry import FOR_HEAVY_TAILS, TASKS, primary_metric
from protocols.pages import terms
from protocols.rules import SAFEGUARDS
from tessera_core.declarations import fields_of
from tessera_core.learners import CHECKS
from tessera_core.pages import fields
from tessera_core.pages.base import RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import of_record, record_url, scoped
from tessera_core.remedies import by_need
from tessera_flows.bakeoffs.declarations import BakeoffTerms, NewBakeoff
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.pages.columns import Columns, faults_of
from tessera_flows.bakeoffs.pages.files import DropFiles
from tessera_flows.bakeoffs.services import start_bakeoff
from tessera_flows.bakeoffs.terms import can_learn

# Those that the form decides. The files decide the slices, and a slot is a file's name.
_TERMS = set(fields_of(BakeoffTerms)) - {"slices", "comparator_slots", "reference_checks"}


class BakeoffList(ListPage):
    section = "bakeoffs"
    template = "bakeoffs/list.html"
    about = "From files to a verdict in a few steps."
    add = "Start a bake-off"
    queryset = Bakeoff.objects.select_related("evaluation").defer("evaluation__report_json")
    searched = ("id", "requested_by")
    filters = [
        Filter("kind", {"graded": Q(is_check=False), "only_checked": Q(is_check=True)}),
        Filter.by("status", Bakeoff.Status.values),
    ]

    def holding(self, word: str) -> Q:
        return super().holding(word) | Q(request__name__icontains=word)


class BakeoffPage(RecordPage):
    """With `?watch`, it leads on to the report as soon as there is one."""

    section = "bakeoffs"
    template = "bakeoffs/detail.html"
    queryset = BakeoffList.queryset.select_related("job")

    @property
    def title(self) -> str:
        return "Check the files" if self.record.is_check else str(self.record.request["name"])

    @property
    def step(self) -> str:
        return "Check" if self.record.is_check else "Verdict"

    @property
    def waiting(self) -> str:  # type: ignore[override]
        if self.record.is_check:
            return "Reading every row, and looking for what would stand in the way of a verdict."
        return "Building the test set, and grading."

    def get(self, request: HttpRequest) -> HttpResponseBase:
        if self.record.evaluation_id and "watch" in request.GET:
            return redirect(record_url(self.record.evaluation_id))
        return super().get(request)

    def context(self) -> dict[str, Any]:
        findings = self.record.findings or []
        passed = defaultdict(list)
        for each in findings:
            if each["severity"] == "ok":
                passed[each["file"] or each["label"]].append(each["message"])
        remedies = self.record.remedies
        return {
            "faults": faults_of(self.record),
            "needs": [
                [(remedies.index(each), each) for each in choices] for choices in by_need(remedies)
            ],
            "warnings": [each for each in findings if each["severity"] == "warning"],
            "passed": [(subject, " ".join(messages)) for subject, messages in passed.items()],
        }


class TermsPage(FormPage):
    section = "bakeoffs"
    template = "bakeoffs/terms.html"
    title = "Choose what counts as a win"
    about = "Choose before you see the result. Every attempt is counted in the report."
    step = "Terms"
    declaration = NewBakeoff
    queryset = Bakeoff.objects.all()

    @property
    def tasks(self) -> list[Any]:
        """Of its labels, if a preflight got far enough to tell."""
        found = (each["facts"].get("task") for each in self.record.findings or ())
        return list(dict.fromkeys(filter(None, found)))

    def sections(self) -> Sequence[Section]:
        request = self.record.request
        named = {"name": fields.text("Name")}
        if can_learn(self.record.request):
            about = "Simple models that the model must also hold up against."
            named["reference_checks"] = fields.some_of("Reference checks", CHECKS, about)
        # A rule's label stays a choice when its column has gone, or it would turn into all labels.
        ruled = filter(None, (rule.get("label") for rule in request.get("rules", ())))
        columns = request.get("labels", {}).get("column_mapping", {}).get("labels", ())
        labels = list(dict.fromkeys([*columns, *ruled]))
        arms = [
            *filter(None, (each.get("name") for each in request.get("comparators", ()))),
            *CHECKS,
        ]
        return [
            terms.criteria_section(self.tasks or TASKS),
            terms.list_section(),
            terms.narrower_rules(labels, arms, given=len(self.initial()["rules"])),
            Section("This bake-off", named),
        ]

    def initial(self) -> dict[str, Any]:
        request = self.record.request
        metrics = request.get("metrics") or self._recommended()
        return {"reference_checks": list(CHECKS)} | terms.criteria_initial(metrics, request)

    def _recommended(self) -> list[str]:
        """Each task's primary metric or, for amounts with a heavy tail, those that suit it."""
        findings = self.record.findings or ()
        tails = [each["facts"]["metrics"] for each in findings if each["check"] == "heavy_tail"]
        primary = [primary_metric(each) for each in self.tasks if not tails or each != "regression"]
        return primary + [
            name for name in FOR_HEAVY_TAILS if tails and all(name in e for e in tails)
        ]

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        kept = {name: each for name, each in self.record.request.items() if name not in _TERMS}
        if can_learn(kept):  # None chosen means none, where the API would take silence for all.
            kept["reference_checks"] = values["reference_checks"]
        chosen = terms.terms_body(values)
        # The primary metrics alone are the default, which answers for the list as well.
        has_rule = any("slice" not in rule for rule in chosen.get("rules", ()))
        if set(chosen["metrics"]) == set(map(primary_metric, self.tasks)) and not has_rule:
            del chosen["metrics"]
        elif set(chosen["metrics"]) == set(self._recommended()) and not has_rule:
            chosen["safeguards"] = list(SAFEGUARDS)
        return kept | chosen

    def submit(self, **body: Any) -> Any:
        bakeoff = start_bakeoff(self.actor, is_check="check" in self.request.POST, **body)
        return redirect(f"{record_url(bakeoff.id)}?watch")


pages = [
    scoped("bakeoffs", BakeoffList),
    scoped("bakeoffs/new", DropFiles),
    scoped("bakeoffs/columns", Columns),
    *of_record("bakeoffs", "bko", BakeoffPage, {"terms": TermsPage}),
]

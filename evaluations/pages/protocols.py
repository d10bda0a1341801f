"""A protocol's page: its terms, and its verdicts over time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from comparators.models import Comparator
from evaluations.models import Evaluation
from evaluations.pages.evaluations import ROWS
from evaluations.pages.panels import Panel, panel, subject_of
from evaluations.report.schema import Verdict
from evaluations.report.wording import arm_names, counted, with_slice
from protocols.models import Protocol
from protocols.rules import Rule
from tessera_core.datasets.models import Label
from tessera_core.pages.base import RecordPage
from tessera_core.pages.lists import sheet_of
from tessera_core.pages.routes import of_record, record_url
from tessera_core.wording import rule_in_words

PLOTTED_REPORTS = 12
MOST_PANELS = 8


class _Judged(msgspec.Struct):
    """As much of a report as this page reads."""

    verdict: Verdict


class ProtocolPage(RecordPage):
    section = "protocols"
    template = "protocols/detail.html"
    queryset = Protocol.objects.all()

    def context(self) -> dict[str, Any]:
        protocol: Protocol = self.record
        labels = Label.objects.filter(id__in=protocol.label_ids)
        comparators = Comparator.objects.filter(id__in=protocol.comparator_ids)
        names = arm_names([]) | {each.id: each.name for each in labels}
        names |= {each.id: each.name for each in comparators}
        sheet = sheet_of(ROWS.filter(protocol=protocol), self.request.GET.get("page"))
        graded = [each for each in sheet if each.model_id and each.overall][:PLOTTED_REPORTS]
        history = _history(graded[::-1], names)
        rules = (each.rule for label in protocol.label_ids for each in protocol.requirements(label))
        return {
            "labels": labels,
            "comparators": comparators,
            "rules": [_in_words(rule, names) for rule in dict.fromkeys(rules)],
            "sheet": sheet,
            "history": history[:MOST_PANELS],
            "unplotted": len(history[MOST_PANELS:]),
        }


def _in_words(rule: Rule, names: Mapping[str, str]) -> str:
    label = f" on {names[rule.label]}" if rule.label else ""
    arm = f" against {names.get(rule.arm, rule.arm)}" if rule.arm else ""
    scope = with_slice(f"{rule.metric}{label}{arm}", rule.slice)
    return f"{scope}: {rule_in_words(rule.kind, rule.margin)}"


def _history(oldest_first: Sequence[Evaluation], names: Mapping[str, str]) -> list[Panel]:
    """A panel for each criterion, with a row for each evaluation. A slot is one criterion."""
    reports = Evaluation.objects.filter(id__in=[each.id for each in oldest_first])
    texts = dict(reports.values_list("id", "report_json"))
    groups = defaultdict(list)
    for evaluation in oldest_first:
        title = f"{evaluation.created_at:%Y-%m-%d} · {evaluation.model and evaluation.model.name}"
        verdict = msgspec.json.decode(texts[evaluation.id], type=_Judged).verdict
        for each in counted(verdict.criteria):
            about = f"{subject_of(each, names)}, against {each.slot or names[each.arm]}"
            row = (title, each, record_url(evaluation.id))
            groups[each.metric, about, each.slot or each.arm].append(row)
    return [panel(metric, about, rows) for (metric, about, _), rows in groups.items()]


pages = of_record("protocols", "prt", ProtocolPage)

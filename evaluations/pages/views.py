from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from evaluations.attempts import count_attempts
from evaluations.models import Evaluation
from evaluations.pages.panels import panels
from evaluations.report.schema import ModelReport, decode_report
from foundation.jobs.queue import expire_overdue
from foundation.projects.access import environments_of


def visible_evaluations(user: User) -> QuerySet[Evaluation]:
    expire_overdue()
    return Evaluation.objects.filter(environment__in=environments_of(user)).select_related(
        "environment__project", "protocol", "model", "job"
    )


@require_safe
@never_cache
@login_required
def report_page(request: HttpRequest, report_id: str) -> HttpResponse:
    evaluation = get_object_or_404(visible_evaluations(cast(User, request.user)), id=report_id)
    context: dict[str, Any] = {"evaluation": evaluation}
    if evaluation.status != Evaluation.Status.SUCCEEDED:
        return render(request, "evaluations/unfinished.html", context)

    report = decode_report(evaluation.basis, evaluation.report_json)
    criteria = report.verdict.criteria if report.verdict else []
    compared = report.beats_baseline_at_margin if isinstance(report, ModelReport) else []
    labels = {label.label: label.name for label in report.evaluation_basis.labels}
    files = [
        *([report.model] if isinstance(report, ModelReport) else []),
        *(report.comparators or ()),
    ]
    gated = report.gates[0].labels if isinstance(report, ModelReport) else []
    context |= {
        "report": report,
        "criteria": panels(report, criteria),
        "other_metrics": panels(report, [each for each in compared if each not in criteria]),
        "gated": [(labels[entry.label], entry) for entry in gated if entry.delta_ci95],
        "checks": [
            (block.arm, labels[entry.label], entry)
            for block in report.baselines
            for entry in block.labels
        ],
        "coverage": [
            (block.name, labels[entry.label], entry)
            for block in files
            for entry in block.labels
            if entry.status == "graded"
        ],
        "attempts": count_attempts([evaluation])[evaluation.id],
    }
    return render(request, "evaluations/report.html", context)

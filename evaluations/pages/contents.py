"""All that a report's page shows, for the site and for its export alike."""

from typing import Any

from evaluations.attempts import count_attempts
from evaluations.models import Evaluation
from evaluations.pages import worth
from evaluations.pages.answer import answer
from evaluations.pages.panels import panels
from evaluations.pages.tables import heat_maps, metric_tables
from evaluations.report import wording
from evaluations.report.schema import ModelReport, Report, decode_report

MOST_LEADING_MAPS = 4


def names_in(report: Report) -> tuple[dict[str, str], dict[str, str]]:
    """Of its labels and of its arms, by id."""
    labels = {label.label: label.name for label in report.evaluation_basis.labels}
    return labels, wording.all_arm_names(report)


def summary_of(evaluation: Evaluation) -> dict[str, Any]:
    """The verdict and its criteria."""
    report = decode_report(evaluation.basis, evaluation.report_json)
    headline = report.verdict.headline if report.verdict else wording.gate_sentence(report)
    plainly = answer(report, evaluation.dataset.entity_type)
    return {
        "evaluation": evaluation,
        "report": report,
        "answer": plainly or headline,
        "headline": headline if plainly else "",
        "criteria": panels(report.verdict.criteria if report.verdict else [], *names_in(report)),
    }


def contents_of(evaluation: Evaluation) -> dict[str, Any]:
    summary = summary_of(evaluation)
    report: Report = summary["report"]
    labels, arms = names_in(report)
    graded = report if isinstance(report, ModelReport) else None
    counted = {
        (each.label, each.of_class, each.metric, each.arm)
        for each in (report.verdict.criteria if report.verdict else ())
        if not each.slice
    }
    others = [
        each
        for each in (graded.beats_baseline_at_margin if graded else ())
        if (each.label, each.of_class, each.metric, each.arm) not in counted
    ]
    recomputed_from = report.verdict.recompute.fingerprints if report.verdict else {}
    maps = heat_maps(report, labels, arms)
    leading = [each for each in maps if each.has_model][:MOST_LEADING_MAPS] or maps[
        :MOST_LEADING_MAPS
    ]
    return summary | {
        "list_holds_everyone": any(
            (each.metric, each.reason) == ("precision@list", "list_covers_everyone")
            for each in others
        ),
        "has_other_panels": bool(others),
        "other_panels": lambda: panels(others, labels, arms),
        "worth": worth.sections(report),
        "metric_tables": metric_tables(report, labels, arms),
        "heat_maps": leading,
        "other_heat_maps": [each for each in maps if each not in leading],
        "gated": [
            (labels[entry.label], entry)
            for entry in (graded.gates[0].labels if graded else ())
            if entry.delta_ci95
        ],
        "checks": [
            (block.arm, labels[entry.label], entry)
            for block in report.baselines
            for entry in block.labels
        ],
        "coverage": [
            (block.name, labels[entry.label], entry)
            for block in [*([graded.model] if graded else []), *(report.comparators or ())]
            for entry in block.labels
            if entry.status == "graded"
        ],
        "fingerprints": [
            (arms.get(name) or name.replace("_", " ").capitalize(), fingerprint)
            for name, fingerprint in recomputed_from.items()
        ],
        "attempts": count_attempts([evaluation])[evaluation.id],
    }

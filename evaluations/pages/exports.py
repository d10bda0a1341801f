"""A report as a file to take away."""

from evaluations.models import Evaluation
from evaluations.pages.contents import contents_of, names_in
from evaluations.pages.export_kit import Row, criterion_row, exports
from evaluations.report.schema import ModelReport, decode_report


def _criteria(evaluation: Evaluation) -> list[Row]:
    """Without a protocol, every comparison with a reference check."""
    report = decode_report(evaluation.basis, evaluation.report_json)
    labels, arms = names_in(report)
    compared = report.beats_baseline_at_margin if isinstance(report, ModelReport) else []
    return [
        criterion_row(each, label=labels[each.label], reference=arms.get(each.arm, each.arm))
        | {"label_id": each.label, "arm": each.arm}
        for each in (report.verdict.criteria if report.verdict else compared)
    ]


EXPORTS = exports("evaluations/export.html", contents_of, _criteria)

"""A report as a file to take away."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from evaluations.models import Evaluation
from evaluations.pages.contents import contents_of, names_in
from evaluations.report.schema import Estimate, ModelReport, decode_report
from foundation.errors import FailedPrecondition

_STYLE_SHEETS = ("styles/base.css", "styles/charts.css", "worth.css")


@dataclass(frozen=True)
class Export:
    media_type: str
    _write: Callable[[Evaluation], bytes]

    def of(self, evaluation: Evaluation) -> bytes:
        if evaluation.status != Evaluation.Status.SUCCEEDED:
            raise FailedPrecondition(
                "no_report", f"This evaluation is {evaluation.status}, so it has no report."
            )
        return self._write(evaluation)


def report_html(evaluation: Evaluation) -> str:
    """One file with no script, which asks for nothing else."""
    context = contents_of(evaluation) | {"styles": mark_safe(_styles()), "is_export": True}
    return render_to_string("evaluations/export.html", context)


def criteria_csv(evaluation: Evaluation) -> bytes:
    """Without a protocol, every comparison with a reference check."""
    import polars as pl  # The one writer, which keeps a name from running as a formula.

    from foundation.tables.writing import write_table

    report = decode_report(evaluation.basis, evaluation.report_json)
    labels, arms = names_in(report)
    compared = report.beats_baseline_at_margin if isinstance(report, ModelReport) else []
    rows = [
        {
            "label": labels[each.label],
            "class": each.of_class,
            "slice_column": each.slice.column if each.slice else None,
            "slice_value": each.slice.value if each.slice else None,
            "metric": each.metric,
            "reference": arms.get(each.arm, each.arm),
            "kind": each.kind,
            "margin": each.margin,
            "model_value": each.model.value if isinstance(each.model, Estimate) else None,
            **_estimate("reference_value", each.arm_value, each.arm_ci95),
            **_estimate("delta", each.delta, each.delta_ci95),
            "decision": each.decision,
            "reason": each.reason,
            "label_id": each.label,
            "arm": each.arm,
        }
        for each in (report.verdict.criteria if report.verdict else compared)
    ]
    file = BytesIO()
    if rows:
        write_table(pl.DataFrame(rows, infer_schema_length=None), file, file_format="csv")
    return file.getvalue()


def _estimate(name: str, value: float | None, ci95: list[float] | None) -> dict[str, float | None]:
    low, high = ci95 or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


@cache
def _styles() -> str:
    return "".join(Path(str(finders.find(name))).read_text("utf-8") for name in _STYLE_SHEETS)


EXPORTS = {
    "html": Export("text/html; charset=utf-8", lambda each: report_html(each).encode()),
    "json": Export("application/json", lambda each: each.report_json.encode()),
    "csv": Export("text/csv; charset=utf-8", criteria_csv),
}

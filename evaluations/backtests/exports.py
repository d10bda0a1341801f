"""A backtest as a file to take away."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from evaluations.backtests.models import Backtest
from evaluations.backtests.pages.contents import contents_of
from evaluations.backtests.schema import decode_backtest
from evaluations.backtests.series import series_of
from evaluations.pages.exports import _estimate, _styles
from evaluations.report.schema import Estimate
from foundation.errors import FailedPrecondition


@dataclass(frozen=True)
class Export:
    media_type: str
    _write: Callable[[Backtest], bytes]

    def of(self, backtest: Backtest) -> bytes:
        if backtest.status != Backtest.Status.SUCCEEDED:
            raise FailedPrecondition(
                "no_report", f"This backtest is {backtest.status}, so it has no report."
            )
        return self._write(backtest)


def backtest_html(backtest: Backtest) -> bytes:
    """One file with no script, which asks for nothing else."""
    context = contents_of(backtest) | {"styles": mark_safe(_styles()), "is_export": True}
    return render_to_string("backtests/export.html", context).encode()


def criteria_csv(backtest: Backtest) -> bytes:
    """A row for each criterion in each period, and one for their mean."""
    import polars as pl  # The one writer, which keeps a name from running as a formula.

    from foundation.tables.writing import write_table

    rows = [
        {
            "period": period,
            "label": series.label,
            "class": each.of_class,
            "slice_column": each.slice.column if each.slice else None,
            "slice_value": each.slice.value if each.slice else None,
            "metric": each.metric,
            "reference": series.reference,
            "kind": each.kind,
            "margin": each.margin,
            "model_value": each.model.value if isinstance(each.model, Estimate) else None,
            **_estimate("reference_value", each.arm_value, each.arm_ci95),
            **_estimate("delta", each.delta, each.delta_ci95),
            "decision": each.decision,
            "reason": each.reason,
        }
        for series in series_of(decode_backtest(backtest.report_json))
        for period, each in [*series.periods, ("mean", series.pooled)]
    ]
    file = BytesIO()
    if rows:
        write_table(pl.DataFrame(rows, infer_schema_length=None), file, file_format="csv")
    return file.getvalue()


EXPORTS = {
    "html": Export("text/html; charset=utf-8", backtest_html),
    "json": Export("application/json", lambda each: each.report_json.encode()),
    "csv": Export("text/csv; charset=utf-8", criteria_csv),
}

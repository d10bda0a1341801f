"""What the exports of evaluations and of backtests share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from evaluations.models import Run
from evaluations.report.schema import Criterion, Estimate
from tessera_core.canonical import rfc3339
from tessera_core.errors import FailedPrecondition

_STYLE_SHEETS = ("styles/base.css", "styles/charts.css", "styles/worth.css")

Row = dict[str, Any]


@dataclass(frozen=True)
class Export:
    media_type: str
    _write: Callable[[Any], bytes]

    def of(self, run: Run) -> bytes:
        if run.status != Run.Status.SUCCEEDED:
            raise FailedPrecondition(
                "no_report", f"This {run._meta.verbose_name} is {run.status}, so it has no report."
            )
        return self._write(run)


def exports(
    template: str, contents_of: Callable[[Any], dict[str, Any]], rows_of: Callable[[Any], list[Row]]
) -> dict[str, Export]:
    """By format. The HTML is one file with no script, which asks for nothing else."""

    def html(run: Run) -> bytes:
        context = contents_of(run) | {"styles": mark_safe(_styles()), "is_export": True}
        return render_to_string(template, context).encode()

    def csv(run: Run) -> bytes:
        note = {"inputs_purged_at": rfc3339(run.purged_at)} if run.purged_at else {}
        return _csv([row | note for row in rows_of(run)])

    return {
        "html": Export("text/html; charset=utf-8", html),
        "json": Export("application/json", lambda run: run.report_json.encode()),
        "csv": Export("text/csv; charset=utf-8", csv),
    }


def criterion_row(criterion: Criterion, *, label: str, reference: str) -> Row:
    return {
        "label": label,
        "class": criterion.of_class,
        "slice_column": criterion.slice.column if criterion.slice else None,
        "slice_value": criterion.slice.value if criterion.slice else None,
        "metric": criterion.metric,
        "reference": reference,
        "kind": criterion.kind,
        "margin": criterion.margin,
        "model_value": criterion.model.value if isinstance(criterion.model, Estimate) else None,
        **_estimate("reference_value", criterion.arm_value, criterion.arm_ci95),
        **_estimate("delta", criterion.delta, criterion.delta_ci95),
        "decision": criterion.decision,
        "reason": criterion.reason,
    }


def _csv(rows: list[Row]) -> bytes:
    import polars as pl  # The one writer, which keeps a name from running as a formula.

    from tessera_core.tables.writing import write_table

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

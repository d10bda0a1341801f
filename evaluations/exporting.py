"""A report as a file to take away, for evaluations and backtests alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.http import FileResponse
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from evaluations.models import Run
from tessera_core.canonical import rfc3339
from tessera_core.errors import FailedPrecondition
from tessera_core.sections import (
    CsvRow,
    ReportSection,
    Shown,
    csv_rows,
    escaped,
    junit,
    markdown,
    plain_text,
)
from tessera_core.web.openapi import REFUSED
from tessera_core.web.serializers import Shape, validated
from tessera_core.web.viewsets import Collection

_STYLE_SHEETS = ("styles/base.css", "styles/charts.css", "styles/worth.css")


@dataclass(frozen=True)
class ExportFormat:
    ending: str
    media_type: str
    _write: Callable[[Any], bytes]

    def of(self, run: Run) -> bytes:
        if run.status != Run.Status.SUCCEEDED:
            raise FailedPrecondition(
                "no_report", f"This {run._meta.verbose_name} is {run.status}, so it has no report."
            )
        return self._write(run)


def exports(
    template: str,
    contents_of: Callable[[Any], dict[str, Any]],
    sections_of: Callable[[Any, Shown], list[ReportSection]],
) -> dict[str, ExportFormat]:
    """By format. The HTML is one file with no script, which asks for nothing else."""

    def html(run: Run) -> bytes:
        context = contents_of(run) | {"styles": mark_safe(_styles()), "is_export": True}
        return render_to_string(template, context).encode()

    def csv(run: Run) -> bytes:
        note = {"inputs_purged_at": rfc3339(run.purged_at)} if run.purged_at else {}
        return _csv([{**row, **note} for row in csv_rows(sections_of(run, Shown.CSV))])

    def as_markdown(run: Run) -> bytes:
        return f"{markdown(map(escaped, sections_of(run, Shown.MARKDOWN)))}\n".encode()

    def as_junit(run: Run) -> bytes:
        sections = sections_of(run, Shown.TERMINAL)
        cases = [case for section in sections for case in section.cases]
        return f"{junit(f'tessera {run._meta.model_name}', cases, plain_text(sections))}\n".encode()

    return {
        "html": ExportFormat("html", "text/html; charset=utf-8", html),
        "json": ExportFormat("json", "application/json", lambda run: run.report_json.encode()),
        "csv": ExportFormat("csv", "text/csv; charset=utf-8", csv),
        "markdown": ExportFormat("md", "text/markdown; charset=utf-8", as_markdown),
        "junit": ExportFormat("xml", "application/xml", as_junit),
    }


def _csv(rows: list[CsvRow]) -> bytes:
    import polars as pl  # The one writer, which keeps a name from running as a formula.

    from tessera_core.tables.writing import write_table

    file = BytesIO()
    if rows:
        write_table([pl.DataFrame(rows, infer_schema_length=None)], file, file_format="csv")
    return file.getvalue()


@cache
def _styles() -> str:
    return "".join(Path(str(finders.find(name))).read_text("utf-8") for name in _STYLE_SHEETS)


def export_route(exports: Mapping[str, Any]) -> Callable[..., FileResponse]:
    """The `export` action of a collection. `exports` are by format."""

    class ExportQuery(Shape):
        format = serializers.ChoiceField(list(exports), default="json")

    def export(view: Collection, request: Request, id: str) -> FileResponse:
        """The report as a file. The HTML is one page that needs nothing else."""
        chosen = validated(ExportQuery, request.query_params.dict())["format"]
        return FileResponse(
            BytesIO(exports[chosen].of(view.actor.get(view.records(), id))),
            as_attachment=True,
            filename=f"{id}.{exports[chosen].ending}",
            content_type=exports[chosen].media_type,
        )

    vars(export).update(query=ExportQuery)
    files = {(200, each.media_type): OpenApiTypes.BINARY for each in exports.values()}
    described = extend_schema(responses=files | REFUSED)
    return described(action(["GET"], detail=True, url_path="/export")(export))

"""All that a report's page shows, for the site and for its export alike."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evaluations.attempts import count_attempts
from evaluations.exporting import Row, criterion_row, exports
from evaluations.models import Evaluation
from evaluations.pages import worth
from evaluations.pages.answer import answer
from evaluations.pages.panels import panels
from evaluations.report import wording
from evaluations.report.schema import ModelReport, Report, decode_report
from evaluations.report.wording import with_class
from metrics_core.blocks import BandMatrix, Measurement
from metrics_core.registry import Metric, find_metric
from protocols.criteria import MODEL_ARM
from tessera_core.wording import explain, figures

HEAT_LEVELS = 5
MOST_LEADING_MAPS = 4


@dataclass(frozen=True)
class MetricTable:
    about: str
    arms: list[str]
    # For each arm: its value and bounds, or why it has none.
    rows: list[tuple[Metric, list[tuple[tuple[str, str, str] | None, str]]]]


@dataclass(frozen=True)
class HeatMap:
    about: str
    rows: str
    columns: str
    bands: list[str]
    # For each band of the rows: each cell's count, rate of positives and shade.
    cells: list[tuple[str, list[tuple[str, str, int]]]]
    has_model: bool


def metric_tables(
    report: Report, labels: Mapping[str, str], arms: Mapping[str, str]
) -> list[MetricTable]:
    found: dict[tuple[str, str | None], dict[str, dict[str, Measurement | str]]]
    found = defaultdict(lambda: defaultdict(dict))
    files = [(MODEL_ARM, report.model.labels)] if isinstance(report, ModelReport) else []
    for arm, entries in [*files, *((each.arm, each.labels) for each in report.comparators or ())]:
        for entry in entries:
            found[entry.label, None][arm] |= {**(entry.metrics or {}), **entry.undefined_metrics}
    for block in report.baselines:
        for check in block.labels:
            found[check.label, None][block.arm] |= check.metrics or {}
    for ranked in report.decision_metrics.labels if report.decision_metrics else ():
        for arm, estimates in (ranked.arms or {}).items():
            undefined = ranked.undefined_metrics.get(arm, {})
            found[ranked.label, ranked.of_class][arm] |= {**estimates, **undefined}

    tables = []
    for (label, of_class), by_arm in found.items():
        measured = {arm: values for arm, values in by_arm.items() if values}
        names = dict.fromkeys(name for values in measured.values() for name in values)
        rows = [
            (find_metric(name), [_cell(values.get(name)) for values in measured.values()])
            for name in names
        ]
        if rows:
            about = with_class(labels[label], of_class)
            tables.append(MetricTable(about, [arms[arm] for arm in measured], rows))
    return tables


def _cell(result: Measurement | str | None) -> tuple[tuple[str, str, str] | None, str]:
    if isinstance(result, Measurement):
        return figures(result.value, result.ci95), ""
    return None, explain(result) if result else ""


def heat_maps(report: Report, labels: Mapping[str, str], arms: Mapping[str, str]) -> list[HeatMap]:
    return [
        _heat_map(matrix, with_class(labels[ranked.label], ranked.of_class), arms)
        for ranked in (report.decision_metrics.labels if report.decision_metrics else ())
        for matrix in ranked.band_matrices or ()
    ]


def _heat_map(matrix: BandMatrix, about: str, arms: Mapping[str, str]) -> HeatMap:
    counts = matrix.counts
    # The last band is for scores below all the others, and is usually empty.
    size = len(counts) - (not any(counts[-1]) and not any(row[-1] for row in counts))
    largest = max(map(max, counts))

    def cell(count: int, positives: int) -> tuple[str, str, int]:
        if not count:
            return "0", "", 0
        # By the square root, or the large lowest band would leave every other cell pale.
        shade = math.ceil(HEAT_LEVELS * math.sqrt(count / largest))
        return f"{count:,}", f"{positives / count:.0%}", shade

    cells = [
        (band, list(map(cell, row[:size], positives)))
        for band, row, positives in zip(matrix.bands[:size], counts, matrix.positives, strict=False)
    ]
    rows, columns = arms[matrix.rows], arms[matrix.columns]
    return HeatMap(about, rows, columns, matrix.bands[:size], cells, matrix.rows == MODEL_ARM)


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

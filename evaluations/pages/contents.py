"""All that a report's page shows, for the site and for its export alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from evaluations.attempts import count_attempts
from evaluations.exporting import exports
from evaluations.models import Evaluation
from evaluations.pages.answer import answer
from evaluations.pages.panels import panels
from evaluations.report.schema import ModelReport, Report, decode_report
from evaluations.report.sections import leaderboard, report_sections
from evaluations.report.tries import tries_in_words
from evaluations.report.wording import Names, gate_sentence, whole
from metrics_core.blocks import BandMatrix, Measurement
from metrics_core.registry import Metric, find_metric
from protocols.criteria import MODEL_ARM
from tessera_core.sections import ReportSection, Shown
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


def metric_tables(names: Names) -> list[MetricTable]:
    tables = []
    for (label, of_class), by_arm in names.measurements().items():
        measured = {arm: values for arm, values in by_arm.items() if values}
        metrics = dict.fromkeys(name for values in measured.values() for name in values)
        rows = [
            (find_metric(name), [_cell(values.get(name)) for values in measured.values()])
            for name in metrics
        ]
        if rows:
            arms = list(map(names.arm, measured))
            tables.append(MetricTable(names.subject(label, of_class), arms, rows))
    return tables


def _cell(result: Measurement | str | None) -> tuple[tuple[str, str, str] | None, str]:
    if isinstance(result, Measurement):
        return figures(result.value, result.ci95), ""
    return None, explain(result) if result else ""


def _heat_map(matrix: BandMatrix, about: str, arms: Mapping[str, str]) -> HeatMap:
    counts = matrix.counts
    # The last band is for scores below all the others, and is usually empty.
    size = len(counts) - (not any(counts[-1]) and not any(row[-1] for row in counts))
    largest = max(map(max, counts))

    def cell(count: float, positives: float) -> tuple[str, str, int]:
        if not count:
            return "0", "", 0
        # By the square root, or the large lowest band would leave every other cell pale.
        shade = math.ceil(HEAT_LEVELS * math.sqrt(count / largest))
        return whole(count), f"{positives / count:.0%}", shade

    cells = [
        (band, list(map(cell, row[:size], positives)))
        for band, row, positives in zip(matrix.bands[:size], counts, matrix.positives, strict=False)
    ]
    rows, columns = arms[matrix.rows], arms[matrix.columns]
    return HeatMap(about, rows, columns, matrix.bands[:size], cells, matrix.rows == MODEL_ARM)


def summary_of(evaluation: Evaluation) -> dict[str, Any]:
    """The verdict and its criteria."""
    report = decode_report(evaluation.basis, evaluation.report_json)
    headline = report.verdict.headline if report.verdict else gate_sentence(report)
    names = Names(report)
    plainly = answer(names, evaluation.dataset.entity_type)
    return {
        "evaluation": evaluation,
        "report": report,
        "answer": plainly or headline,
        "headline": headline if plainly else "",
        "criteria": panels(names.criteria, names),
    }


def contents_of(evaluation: Evaluation) -> dict[str, Any]:
    summary = summary_of(evaluation)
    report: Report = summary["report"]
    names = Names(report)
    labels, key = names.labels, attrgetter("label", "of_class", "metric", "arm")
    counted = {key(each) for each in names.criteria if not each.slice}
    others = [each for each in names.compared if key(each) not in counted]
    gated = report.gates[0].labels if isinstance(report, ModelReport) else []
    recomputed_from = report.verdict.recompute.fingerprints if report.verdict else {}
    maps = [
        _heat_map(matrix, names.subject(ranked.label, ranked.of_class), names.arms)
        for ranked in names.lists
        for matrix in ranked.band_matrices or ()
    ]
    leading = ([each for each in maps if each.has_model] or maps)[:MOST_LEADING_MAPS]
    attempts = count_attempts([evaluation])[evaluation.id]
    return summary | {
        "list_holds_everyone": any(
            (each.metric, each.reason) == ("precision@list", "list_covers_everyone")
            for each in others
        ),
        "has_other_panels": bool(others),
        "other_panels": lambda: panels(others, names),
        "sections": report_sections(report, Shown.PAGE),
        "metric_tables": metric_tables(names),
        "heat_maps": leading,
        "other_heat_maps": [each for each in maps if each not in leading],
        "gated": [(labels[entry.label], entry) for entry in gated if entry.delta_ci95],
        "checks": [
            (block.arm, labels[entry.label], entry)
            for block in report.baselines
            for entry in block.labels
        ],
        "coverage": [
            (block.name, labels[entry.label], entry)
            for block in names.files.values()
            for entry in block.labels
            if entry.status == "graded"
        ],
        "fingerprints": [
            (names.arms.get(name) or name.replace("_", " ").capitalize(), fingerprint)
            for name, fingerprint in recomputed_from.items()
        ],
        "attempts": attempts,
        "other_tries": tries_in_words(report, attempts.model_evaluations),
        "leaderboard": list(leaderboard(names)),
    }


def _sections(evaluation: Evaluation, wanted: Shown) -> list[ReportSection]:
    report = decode_report(evaluation.basis, evaluation.report_json)
    n_tries = count_attempts([evaluation])[evaluation.id].model_evaluations
    return report_sections(report, wanted, n_tries=n_tries)


EXPORTS = exports("evaluations/export.html", contents_of, _sections)

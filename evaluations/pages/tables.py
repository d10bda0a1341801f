"""Each arm's metrics as a table, and band matrices as heat maps."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from evaluations.report.schema import BandMatrix, Estimate, ModelReport, Report
from evaluations.report.wording import explain, figures, with_class
from metrics_core.registry import Metric, find_metric
from protocols.criteria import MODEL_ARM

HEAT_LEVELS = 5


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
    found: dict[tuple[str, str | None], dict[str, dict[str, Estimate | str]]]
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


def _cell(result: Estimate | str | None) -> tuple[tuple[str, str, str] | None, str]:
    if isinstance(result, Estimate):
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

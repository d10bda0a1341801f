"""A report's sections, in order, for the terminal, Markdown, the page and the CSV."""

from collections.abc import Iterator

from evaluations.report import wording, worth
from evaluations.report.schema import Criterion, Report
from evaluations.report.wording import Names, counted, is_unjudged, outcome_of
from metrics_core.blocks import Measurement
from protocols.criteria import MODEL_ARM
from tessera_core.sections import Cell, CsvRow, ReportSection, Row, Shown, TextTable, select
from tessera_core.wording import explain, figures, plural, with_interval


def report_sections(report: Report, wanted: Shown) -> list[ReportSection]:
    """The page draws the verdict and the criteria itself, ahead of these."""
    names, at_length = Names(report), Shown.PAGE | Shown.DETAILS
    labels = [worth.LabelWorth(each, names, place) for place, each in enumerate(report.worth, 1)]
    return select(
        wanted,
        (_criteria(names), Shown.TEXT | Shown.CSV),
        (_verdict(names, labels), Shown.TEXT),
        (worth.power(names), at_length),
        *(
            listed
            for label in labels
            for listed in (
                (label.finds(), Shown.PAGE),
                (label.money(), at_length),
                (label.curves(), Shown.DETAILS),
                (label.swaps(), at_length),
                (label.value_captured(), Shown.DETAILS),
                (label.deciles(), at_length),
                (label.calibration(), at_length),
            )
        ),
        (worth.slices(names), at_length),
        ([ReportSection(sentences=[f"Report {report.report_id}"])], Shown.TEXT),
    )


def _criteria(names: Names) -> Iterator[ReportSection]:
    """Without a protocol, every comparison with a reference check."""
    is_model = MODEL_ARM in names.files
    criteria = names.criteria if names.report.verdict else names.compared
    rows: list[Row] = [
        [
            Cell(names.criterion(each), style="code"),
            Cell(names.arm(each.arm), style="code"),
            *criterion_cells(each, is_model),
        ]
        for each in counted(criteria)
    ]
    yield ReportSection(
        tables=[TextTable(["Metric", "Against", *criterion_headings(is_model)], rows)],
        records=[
            {
                **criterion_record(each, names.subject(each.label), names.arm(each.arm)),
                "label_id": each.label,
                "arm": each.arm,
            }
            for each in criteria
        ],
    )


def _verdict(names: Names, labels: list[worth.LabelWorth]) -> Iterator[ReportSection]:
    report = names.report
    assert report.verdict
    yield ReportSection(f"{wording.title_of(report)}. {report.verdict.headline}")
    yield ReportSection(sentences=[*worth.summary(names, labels), *_unused_rows(names)])
    # A gate that had nothing to learn from is no news to someone who brought only scores.
    if MODEL_ARM in names.files and any(each.status != "skipped" for each in report.baselines):
        yield ReportSection(sentences=[wording.gate_sentence(report)])
    # A warning with the same reason says it in more detail.
    warned = {each.reason for each in report.warnings}
    unjudged = dict.fromkeys(each.reason for each in report.verdict.criteria if is_unjudged(each))
    reasons = [explain(str(reason)) for reason in unjudged if reason not in warned]
    yield ReportSection(notes=[*reasons, *(each.message for each in report.warnings)])


def _unused_rows(names: Names) -> Iterator[str]:
    for block in names.files.values():
        unused = [(each.n_rows_unused or 0) + (each.n_rows_set_aside or 0) for each in block.labels]
        if count := max(unused, default=0):
            rows = plural(count, "row")
            yield f"Unused: {block.name} has {rows} of tested entities that no target takes."


def criterion_headings(is_model: bool) -> list[str]:
    return [*(["Model", "Theirs", "Difference [95%]"] if is_model else ["Value [95%]"]), "Result"]


def criterion_cells(criterion: Criterion, is_model: bool) -> list[str]:
    ours, theirs, ci95 = criterion.model, criterion.arm_value, criterion.delta_ci95
    if theirs is None or criterion.arm_ci95 is None:
        cells = [""] * (len(criterion_headings(is_model)) - 1)
    elif isinstance(ours, Measurement) and criterion.delta is not None and ci95:
        cells = [figures(value, ci95)[0] for value in (ours.value, theirs)]
        cells.append(with_interval(criterion.delta, ci95, signed=True))
    else:
        cells = [with_interval(theirs, criterion.arm_ci95)]
    return [*cells, outcome_of(criterion)]


def criterion_record(criterion: Criterion, label: str, reference: str) -> CsvRow:
    return {
        "label": label,
        "class": criterion.of_class,
        "slice_column": criterion.slice.column if criterion.slice else None,
        "slice_value": criterion.slice.value if criterion.slice else None,
        "metric": criterion.metric,
        "reference": reference,
        "kind": criterion.kind,
        "margin": criterion.margin,
        "model_value": criterion.model.value if isinstance(criterion.model, Measurement) else None,
        **_estimate("reference_value", criterion.arm_value, criterion.arm_ci95),
        **_estimate("delta", criterion.delta, criterion.delta_ci95),
        "decision": criterion.decision,
        "reason": criterion.reason,
    }


def _estimate(name: str, value: float | None, ci95: list[float] | None) -> dict[str, float | None]:
    low, high = ci95 or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}

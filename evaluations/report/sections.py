"""A report's sections, in order, for the terminal, Markdown, the page and the CSV."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evaluations.report import wording, worth
from evaluations.report.groups import furthest_groups, groups
from evaluations.report.schema import Criterion, Report, Standing
from evaluations.report.tries import tries_in_words
from evaluations.report.wording import Names, counted, is_tied, outcome_of
from metrics_core.blocks import Measurement
from metrics_core.registry import find_metric
from protocols.criteria import MODEL_ARM
from tessera_core.sections import Cell, CiCase, CsvRow, ReportSection, Row, Shown, TextTable, select
from tessera_core.wording import explain, figures, plural, title, with_interval


def report_sections(report: Report, wanted: Shown, *, n_tries: int = 0) -> list[ReportSection]:
    """The page draws the verdict, the leaderboard and the criteria itself, ahead of these."""
    names, at_length = Names(report), Shown.PAGE | Shown.DETAILS
    labels = [worth.LabelWorth(each, names, place) for place, each in enumerate(report.worth, 1)]
    return select(
        wanted,
        (leaderboard(names), Shown.TEXT),
        (_criteria(names), Shown.TEXT | Shown.CSV),
        (_verdict(names, labels, n_tries), Shown.TEXT),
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
                (groups(label), at_length),
            )
        ),
        (worth.slices(names), at_length),
        ([ReportSection(sentences=[f"Report {report.report_id}"])], Shown.TEXT),
    )


def leaderboard(names: Names) -> Iterator[ReportSection]:
    if not (board := names.leaderboard):
        return
    section = partial(ReportSection, template="evaluations/leaderboard.html", block=board)
    if not board.standings:
        place = f"It is number {board.place} of {board.n_candidates} candidates."
        yield section("Leaderboard", [f"{place} This report has its criteria, and no figures."])
        return
    first, *others = board.standings
    is_higher = find_metric(board.metric).higher_is_better

    def row(standing: Standing) -> Row:
        alike = (e for e in standing.criteria if (e.label, e.metric) == (board.label, board.metric))
        gains = [(e.delta, e.delta_ci95) for e in alike if e.delta_ci95 and not e.slice]
        least = (min if is_higher else max)(gains, default=None)
        beside = (
            "Worse"
            if standing.is_behind
            else "Cannot be told apart"
            if is_tied(standing)
            else "Not judged"
        )
        return [
            Cell(standing.model, style="code"),
            title(standing.overall, names.report.verdict.claim if names.report.verdict else ""),
            "" if standing is first else beside,
            figures(standing.value.value, standing.value.ci95)[0] if standing.value else "",
            with_interval(least[0] or 0, least[1], signed=True) if least else "",
        ]

    metric = names.about(board.metric, board.label)
    headings = ["Model", "Verdict", "Beside the first", metric, "Against the best rival [95%]"]
    tied = [each.model for each in others if is_tied(each)]
    summary = (
        f"{len(tied)} of the other {len(others)} cannot be told from {first.model} on {metric}."
        if tied
        else f"Every other that could be judged is proven worse than {first.model} on {metric}."
    )
    table = TextTable(headings, list(map(row, board.standings)), n_worded=3)
    yield section("Leaderboard", [summary], [table])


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
        cases=[
            criterion_case(each, names.criterion(each), names.arm(each.arm), is_model)
            for each in counted(criteria)
        ],
    )


def _verdict(names: Names, labels: list[worth.LabelWorth], n_tries: int) -> Iterator[ReportSection]:
    report = names.report
    if not report.verdict:
        yield ReportSection(
            wording.gate_sentence(report),
            wording.weights_in_words(report.evaluation_basis.labels),
            notes=[each.message for each in report.warnings],
        )
        return
    yield ReportSection(f"{wording.title_of(report)}. {report.verdict.headline}")
    yield ReportSection(
        sentences=[
            *wording.weights_in_words(report.evaluation_basis.labels),
            *worth.summary(names, labels),
            *(
                f"{names.about('Groups', label.worth.label)}: {sentence}"
                for label in labels
                if label.worth.of_class is None
                for sentence in furthest_groups(label)
            ),
            *_unused_rows(names),
            *tries_in_words(report, n_tries),
        ]
    )
    # A gate that had nothing to learn from is no news to someone who brought only scores.
    if MODEL_ARM in names.files and any(each.status != "skipped" for each in report.baselines):
        yield ReportSection(sentences=[wording.gate_sentence(report)])
    reasons = wording.unjudged_in_words(report)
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


def criterion_case(criterion: Criterion, name: str, reference: str, is_model: bool) -> CiCase:
    cells = zip(criterion_headings(is_model), criterion_cells(criterion, is_model), strict=True)
    evidence = ", ".join(f"{heading}: {cell}" for heading, cell in cells if cell)
    case = CiCase(name, f"against {reference}", evidence)
    if criterion.decision == "PASS" if is_model else criterion.arm_value is not None:
        return case
    failure = criterion.decision or "INSUFFICIENT_EVIDENCE", str(criterion.reason)
    return replace(case, failure=failure, advice=explain(failure[1]))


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

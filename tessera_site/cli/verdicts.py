"""A verdict on the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluations.models import Evaluation
from evaluations.report.schema import Criterion, decode_report
from evaluations.report.wording import OVERALL, arm_names, gate_sentence, outcome_of, with_interval


def print_verdict(evaluation: Evaluation) -> None:
    report = decode_report(evaluation.basis, evaluation.report_json)
    console = Console()
    if verdict := report.verdict:
        names = arm_names(report.comparators)
        rows = [
            (each.metric, names.get(each.arm, each.arm), _difference(each), outcome_of(each))
            for each in verdict.criteria
        ]
        console.print(_table(("Metric", "Against", "Difference [95% interval]", "Result"), rows))
        console.print(Text.assemble((f"{OVERALL[verdict.overall]}. ", "bold"), verdict.headline))
    notes = [f"Note: {warning.message}" for warning in report.warnings]
    for paragraph in filter(None, [gate_sentence(report), *notes, f"Report {report.report_id}"]):
        console.print(Text(f"\n{paragraph}"))


def _difference(criterion: Criterion) -> str:
    if criterion.delta is None or criterion.delta_ci95 is None:
        return ""
    return with_interval(criterion.delta, criterion.delta_ci95, signed=True)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(*headings, box=box.SIMPLE_HEAD)
    for row in rows:
        # As Text, so that a name with brackets in it is not read as markup.
        table.add_row(*map(Text, row))
    return table

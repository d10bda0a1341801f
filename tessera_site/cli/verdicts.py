"""A verdict on the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluations.models import Evaluation
from evaluations.report.schema import decode_report
from evaluations.report.wording import OVERALL, outcome_of, with_interval


def print_verdict(evaluation: Evaluation) -> None:
    report = decode_report(evaluation.basis, evaluation.report_json)
    names = {block.arm: block.name for block in report.comparators}
    table = Table("Metric", "Against", "Difference [95% interval]", "Result", box=box.SIMPLE_HEAD)
    for criterion in report.verdict.criteria:
        difference = ""
        if criterion.delta is not None and criterion.delta_ci95:
            difference = with_interval(criterion.delta, criterion.delta_ci95, signed=True)
        reference = names.get(criterion.arm, criterion.arm)
        # As Text, so that a name with brackets in it is not read as markup.
        table.add_row(*map(Text, (criterion.metric, reference, difference, outcome_of(criterion))))

    console = Console()
    console.print(table)
    console.print(
        Text.assemble((f"{OVERALL[report.verdict.overall]}. ", "bold"), report.verdict.headline)
    )
    for warning in report.warnings:
        console.print(Text(f"\nNote: {warning.message}"))
    console.print(Text(f"\nReport {report.report_id}"))

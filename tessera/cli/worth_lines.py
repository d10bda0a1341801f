"""What a verdict is worth, for the terminal: a few lines by default, and tables on request."""

from collections.abc import Iterator

from evaluations.report import wording
from evaluations.report import worth as tables
from evaluations.report import worth as words
from evaluations.report.schema import LabelSlices, ModelReport, Report, Worth
from evaluations.report.worth import Names, TextTable
from tessera_core.wording import RuleOutcome, explain

_MOST_ADVICE = 3


def summary(report: Report) -> Iterator[str]:
    names = Names(report)
    yield from _advice(report, names)
    # A line for each class would bury the verdict.
    for worth in (each for each in report.worth if each.of_class is None):
        yield from _list(report, worth, names)
    if any(worth.profit for worth in report.worth):
        yield words.FINDING_IS_NOT_KEEPING
    for sliced in report.slices if isinstance(report, ModelReport) else ():
        yield f"{names.about('Slices', sliced.label)}: {_slices(sliced)}"


def details(report: Report) -> Iterator[tuple[str, TextTable]]:
    """Each table that has rows, under its title."""
    return ((title, table) for title, table in _tables(report) if table.rows)


def _tables(report: Report) -> Iterator[tuple[str, TextTable]]:
    names = Names(report)
    yield "Power", tables.power_table(report, names)
    for worth in report.worth:
        found = [
            ("Money", tables.profit_table(worth, names)),
            *(
                (
                    f"{title} of {names.scores(key, worth.label)}",
                    tables.curve_table(curves, key, names, in_shares=curves is worth.gains),
                )
                for title, curves in (("Profit curve", worth.profit), ("Gains", worth.gains))
                if curves
                for key in curves.arms
            ),
            ("Swap sets", tables.swap_table(worth, names)),
            ("Value captured", tables.value_capture_table(worth, names)),
            *(
                (
                    f"Deciles of {names.scores(key, worth.label)}",
                    tables.decile_table(worth, key, names),
                )
                for key in worth.deciles
            ),
            ("Calibration", tables.calibration_table(worth.calibration, names)),
        ]
        for title, table in found:
            yield names.about(title, worth.label, worth.of_class), table
    for sliced in report.slices if isinstance(report, ModelReport) else ():
        for column in sliced.columns:
            title = names.about(f"Exploratory slices by {column.column}", sliced.label)
            yield title, tables.slice_table(column, names)


def _advice(report: Report, names: Names) -> Iterator[str]:
    criteria = report.verdict.criteria if report.verdict else []
    # Where more entities would not help, the guard's own note says why.
    advised = [
        each
        for each in criteria
        if each.power
        and (each.power.entities_needed or wording.outcome_of(each) is RuleOutcome.UNDECIDED)
    ]
    for each in advised[:_MOST_ADVICE]:
        yield f"{names.criterion(each)} against {names.arm(each.arm)}: {words.power_advice(each)}"


def _list(report: Report, worth: Worth, names: Names) -> Iterator[str]:
    """In money if there is a value model, or else in entities."""
    if worth.profit:
        yield f"{names.about('Money', worth.label)}: {tables.money_sentence(report, worth, names)}"
    elif swaps := tables.swap_summary(report, worth, names):
        yield f"{names.about('List', worth.label)}: {swaps}"


def _slices(sliced: LabelSlices) -> str:
    if sliced.reason:
        return explain(sliced.reason)
    withheld = filter(None, map(words.withheld_slices, sliced.columns))
    return " ".join([words.slices_sentence(sliced), *withheld])

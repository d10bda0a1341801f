"""Verdicts, findings and failures on the terminal. Only a result goes to standard output."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console

from evaluations.report import wording
from evaluations.report.schema import Criterion, ModelReport, Report
from evaluations.report.worth import Names
from protocols.criteria import NOT_APPLICABLE
from tessera.cli import worth_lines
from tessera.cli.terminal import paragraph, print_table, say
from tessera_core.remedies import Remedy, by_need
from tessera_core.wording import explain, figures, plural, with_interval
from tessera_site.client.base import Choice, Preflight

_MOST_VIOLATIONS = 5
_SIGNS = {"ok": "ok", "warning": "WARNING", "error": "ERROR"}


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), doing, BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(doing, total=1)
        yield lambda fraction: progress.update(task, completed=min(fraction, 0.99))


def choices_of(record: dict[str, Any]) -> list[Choice]:
    return msgspec.convert(record.get("choices", []), list[Choice])


def print_choices(choices: Sequence[Choice]) -> None:
    by_file = defaultdict(list)
    for choice in choices:
        by_file[choice.file].append(choice.message)
    for file, messages in by_file.items():
        say(f"Chose{f' for {file}' if file else ''}: {', '.join(messages)}", stderr=True)


def print_verdict(report: Report, *, details: bool = False) -> None:
    """`details` adds the tables of what the verdict is worth."""
    assert report.verdict
    criteria = [each for each in report.verdict.criteria if each.reason != NOT_APPLICABLE]
    names, is_model = Names(report), isinstance(report, ModelReport)

    def row(criterion: Criterion) -> list[str]:
        cells = [names.criterion(criterion), names.arm(criterion.arm)]
        return [*cells, *criterion_figures(criterion, is_model), wording.outcome_of(criterion)]

    headings = ["Metric", "Against", *figure_headings(is_model), "Result"]
    print_table(headings, [row(each) for each in criteria])
    say(f"{wording.title_of(report)}. {report.verdict.headline}", style="bold")

    paragraph([*worth_lines.summary(report), *_unused_rows(report)])

    # A warning with the same reason says it in more detail.
    warned = {each.reason for each in report.warnings}
    unjudged = dict.fromkeys(each.reason for each in criteria if wording.is_unjudged(each))
    notes = [
        *(explain(str(reason)) for reason in unjudged if reason not in warned),
        *(each.message for each in report.warnings),
    ]
    # A gate that had nothing to learn from is no news to someone who brought only scores.
    if isinstance(report, ModelReport) and any(
        block.status != "skipped" for block in report.baselines
    ):
        paragraph([wording.gate_sentence(report)])
    paragraph(f"Note: {note}" for note in notes)
    for title, table in worth_lines.details(report) if details else ():
        paragraph([title], style="bold")
        print_table(table.headings, [list(map(str, row)) for row in table.rows])
    paragraph([f"Report {report.report_id}"])


def _unused_rows(report: Report) -> Iterator[str]:
    model = [report.model] if isinstance(report, ModelReport) else []
    for block in [*model, *(report.comparators or ())]:
        unused = [(each.n_rows_unused or 0) + (each.n_rows_set_aside or 0) for each in block.labels]
        if count := max(unused, default=0):
            rows = plural(count, "row")
            yield f"Unused: {block.name} has {rows} of tested entities that no target takes."


def print_findings(preflight: Preflight) -> None:
    several = len({each.label for each in preflight.findings} - {None}) > 1
    rows = [
        [
            _SIGNS[each.severity],
            " ".join(filter(None, [each.file, each.label if several or not each.file else None])),
            each.message,
        ]
        for each in preflight.findings
    ]
    print_table(["", "About", "Finding"], rows)
    say(
        "Nothing stands in the way of a verdict." if preflight.ok else "Fix the errors first.",
        style="bold",
    )
    for each in preflight.findings:
        _print_rows(each.facts)


def print_failure(record: dict[str, Any]) -> None:
    say(f"Error: {record['message']}", stderr=True)
    _print_rows(record)


def _print_rows(record: dict[str, Any]) -> None:
    """The first rows at fault, with one of each kind among them."""
    violations = [each for each in record.get("violations", []) if each.get("row")]
    if len(violations) == 1 and "message" in violations[0]:
        return
    told = set()
    for place, each in enumerate(violations):
        kind = each.get("column"), each.get("reason")
        if place < _MOST_VIOLATIONS or kind not in told:
            facts = ", ".join(filter(None, [*kind, each.get("entity")]))
            why = each.get("message") if place and kind not in told else None
            say(f"  row {each['row']:,}: {facts}{f'. {why}' if why else ''}", stderr=True)
        told.add(kind)


def figure_headings(is_model: bool) -> list[str]:
    return ["Model", "Theirs", "Difference [95%]"] if is_model else ["Value [95%]"]


def criterion_figures(criterion: Criterion, is_model: bool) -> list[str]:
    if criterion.arm_value is None or criterion.arm_ci95 is None:
        return [""] * len(figure_headings(is_model))
    if (
        criterion.delta is None
        or criterion.delta_ci95 is None
        or isinstance(criterion.model, str | None)
    ):
        return [with_interval(criterion.arm_value, criterion.arm_ci95)]
    values = criterion.model.value, criterion.arm_value
    return [
        *(figures(value, criterion.delta_ci95)[0] for value in values),
        with_interval(criterion.delta, criterion.delta_ci95, signed=True),
    ]


def print_remedies(records: Iterable[dict[str, Any]], spell: Callable[[Remedy], str]) -> None:
    """`spell` gives a remedy's flags. Flags that meet the needs of two files are shown once."""
    shown = set()
    for choices in by_need(Remedy(**record) for record in records):
        flags = tuple(map(spell, choices))
        if flags in shown:
            continue
        shown.add(flags)
        for place, (remedy, spelled) in enumerate(zip(choices, flags, strict=True)):
            example = ", for example" if remedy.is_example else ""
            say(f"{'    or' if place else 'Remedy'}: {remedy.words}{example}:", stderr=True)
            say(f"          {spelled}", stderr=True, wraps=False)

"""Verdicts, findings and failures on the terminal. Only a result goes to standard output."""

import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console

from evaluations.report import wording
from evaluations.report.schema import Criterion, ModelReport, Report
from evaluations.report.worth_tables import Names
from protocols.criteria import NOT_APPLICABLE
from tessera_site.cli import worth_lines
from tessera_site.cli.terminal import paragraph, print_table, say
from tessera_site.client.base import Choice, Preflight

_MOST_VIOLATIONS = 5
_VALUES = {
    "as_of_until": "last_target",
    "as_of_value": "TIME",
    "missing_scores": "uncovered",
    "observed_at_value": "TIME",
    "score_map": '{"High": 0.9, "Low": 0.1}',
    "score_transform": "complement",
}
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

    paragraph(worth_lines.summary(report))

    unjudged = {each.reason: None for each in criteria if wording.outcome_of(each) == "Not judged"}
    notes = [
        *(wording.explain(str(reason)) for reason in unjudged),
        *(each.message for each in report.warnings),
    ]
    # A gate that had nothing to learn from is no news to someone who brought only scores.
    if isinstance(report, ModelReport) and any(
        block.status != "skipped" for block in report.baselines
    ):
        paragraph([wording.gate_sentence(report)])
    paragraph(f"Note: {note}" for note in notes)
    for arm in dict.fromkeys(
        each.arm for each in criteria if each.reason == "comparator_looks_inverted"
    ):
        say(_example(names.arm(arm), "score_transform"))
    for title, table in worth_lines.details(report) if details else ():
        paragraph([title], style="bold")
        print_table(table.headings, [list(map(str, row)) for row in table.rows])
    paragraph([f"Report {report.report_id}"])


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
        if each.severity == "error":
            _print_remedy(each.message, {**each.facts, "file": each.file}, each.facts)


def print_failure(record: dict[str, Any]) -> None:
    say(f"Error: {record['message']}".replace("`ignore_times`", "--ignore-times"), stderr=True)
    _print_remedy(record["message"], record.get("details", {}), record)


def _print_remedy(message: str, details: dict[str, Any], record: dict[str, Any]) -> None:
    """The first rows at fault, and the flag for the column or option that the message names."""
    violations = [each for each in record.get("violations", []) if each.get("row")]
    if len(violations) > 1 or (violations and "message" not in violations[0]):
        for each in violations[:_MOST_VIOLATIONS]:
            facts = filter(None, [each.get("column"), each.get("reason"), each.get("entity")])
            say(f"  row {each['row']:,}: {', '.join(facts)}", stderr=True)
    named = re.search(r"option `?(\w+)", message)
    if (key := details.get("role") or (named and named[1])) and details.get("file"):
        say(_example(details["file"], key, details.get("candidates", [])), stderr=True)


def _example(file: str, key: str, candidates: Sequence[str] = ()) -> str:
    if key == "timezone":
        return "For example: --timezone UTC"
    value = (
        candidates[0]
        if len(candidates) == 1
        else "COLUMN"
        if candidates
        else _VALUES.get(key, "VALUE")
    )
    return f"For example: --set {shlex.quote(f'{file}.{key}={value}')}"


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
        return [wording.with_interval(criterion.arm_value, criterion.arm_ci95)]
    values = criterion.model.value, criterion.arm_value
    return [
        *(wording.figures(value, criterion.delta_ci95)[0] for value in values),
        wording.with_interval(criterion.delta, criterion.delta_ci95, signed=True),
    ]

"""Verdicts, findings and failures on the terminal. Only a result goes to standard output."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console

from evaluations.report.schema import Report
from evaluations.report.sections import report_sections
from tessera.cli.terminal import print_sections, print_table, say
from tessera_core.remedies import Remedy, distinct, remedy_lines
from tessera_core.sections import Shown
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
    wanted = Shown.TERMINAL | Shown.DETAILS if details else Shown.TERMINAL
    print_sections(report_sections(report, wanted))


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


def print_failure(record: dict[str, Any], *, of_cases: bool = False) -> None:
    """A run of cases is named, since there are two, and each of its faults has its own words."""
    file = f"{record['name']}: " if of_cases and "name" in record else ""
    say(f"Error: {file}{record['message']}", stderr=True)
    _print_rows(record, explains_each=of_cases)


def _print_rows(record: dict[str, Any], *, explains_each: bool = False) -> None:
    """The first rows at fault, with one of each kind among them."""
    violations = [each for each in record.get("violations", []) if each.get("row")]
    if len(violations) == 1 and "message" in violations[0]:
        return
    told = set()
    for place, each in enumerate(violations):
        kind = each.get("column"), each.get("reason")
        if place < _MOST_VIOLATIONS or kind not in told:
            facts = ", ".join(filter(None, [*kind, each.get("entity")]))
            why = each.get("message") if place and (explains_each or kind not in told) else None
            say(f"  row {each['row']:,}: {facts}{f'. {why}' if why else ''}", stderr=True)
        told.add(kind)


def print_remedies(remedies: Iterable[Remedy], spell: Callable[[Remedy], str]) -> None:
    """`spell` gives a remedy's flags."""
    for words, [flags] in remedy_lines(distinct(remedies), lambda remedy: [spell(remedy)]):
        say(words, stderr=True)
        say(flags, stderr=True, wraps=False)

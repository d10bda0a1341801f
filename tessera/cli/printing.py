"""Verdicts, findings and failures on the terminal. Only a result goes to standard output."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluations.report.schema import Report
from evaluations.report.sections import report_sections
from tessera_core.remedies import Remedy, distinct, remedy_lines
from tessera_core.sections import ReportSection, Row, Shown
from tessera_site.client.base import Preflight
from tessera_site.client.outcome import Choice
from tessera_site.client.uploading import Progress

_MOST_VIOLATIONS = 5
_SIGNS = {"ok": "ok", "warning": "WARNING", "error": "ERROR"}


@contextmanager
def progress_bar(doing: str) -> Iterator[Progress | None]:
    """It says `doing` wherever the client names no stage."""
    if not sys.stderr.isatty():
        yield None
        return
    import rich.progress as bars

    columns = bars.SpinnerColumn(), bars.BarColumn(), bars.TimeElapsedColumn(), "{task.description}"
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda stage, fraction: bar.update(
            task, description=stage or doing, completed=min(fraction, 0.99)
        )


def print_json(record: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(record), indent=2))


def print_choices(choices: Sequence[Choice]) -> None:
    by_file = defaultdict(list)
    for choice in choices:
        by_file[choice.file].append(choice.message)
    for file, messages in by_file.items():
        say(f"Chose{f' for {file}' if file else ''}: {', '.join(messages)}", stderr=True)


def print_verdict(report: Report, *, details: bool = False, n_tries: int = 0) -> None:
    """`details` adds the tables of what the verdict is worth."""
    wanted = Shown.TERMINAL | Shown.DETAILS if details else Shown.TERMINAL
    print_sections(report_sections(report, wanted, n_tries=n_tries))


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
    _print_table(["", "About", "Finding"], rows)
    say(
        "Nothing stands in the way of a verdict." if preflight.ok else "Fix the errors first.",
        style="bold",
    )
    for each in preflight.findings:
        _print_rows(each.facts)


def print_failure(record: dict[str, Any], *, of_cases: bool = False) -> None:
    """A run of cases is named, since there are two, and each of its faults has its own words."""
    print_choices(msgspec.convert(record.get("choices", []), list[Choice]))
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


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means that the model lost.


def print_sections(sections: Iterable[ReportSection]) -> None:
    for section in sections:
        if section.sentences:
            say("")
        if section.title:
            say(section.heading, style="bold")
        for sentence in section.sentences:
            say(sentence)
        for table in section.tables:
            _paragraph(filter(None, [table.title]), style="bold")
            _print_table(table.headings, table.rows)
        _paragraph(f"Note: {note}" for note in section.notes)


def _print_table(headings: Sequence[str], rows: Sequence[Row]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(_plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*(_plain(str(cell)) for cell in row))
    _Console(width=None if sys.stdout.isatty() else 120).print(table)


def say(line: str, *, style: str = "", stderr: bool = False, wraps: bool = True) -> None:
    console = _Console(stderr=stderr)
    console.print(_plain(line), style=style, soft_wrap=not (wraps and console.is_terminal))


def _paragraph(lines: Iterable[str], *, style: str = "") -> None:
    """After a blank line, if there are any."""
    for number, line in enumerate(lines):
        if not number:
            say("")
        say(line, style=style)


def _plain(words: str) -> Text:
    """A name from a file is neither markup, a command nor a line of its own."""
    shown = (each if each.isprintable() else " " if each.isspace() else "?" for each in words)
    return Text("".join(shown))

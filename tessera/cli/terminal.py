"""Writes to the terminal. A name from a file is neither markup, a command nor a line of its own."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tessera_core.sections import ReportSection, Row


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
            print_table(table.headings, table.rows)
        _paragraph(f"Note: {note}" for note in section.notes)


def print_table(headings: Sequence[str], rows: Sequence[Row]) -> None:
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
    shown = (each if each.isprintable() else " " if each.isspace() else "?" for each in words)
    return Text("".join(shown))

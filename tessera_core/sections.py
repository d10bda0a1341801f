"""A report as sections of text, which are built once and which every format can render."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Literal

CsvRow = Mapping[str, str | float | None]

# A word or a number that no host turns into markup, a link or a mention, or else code already.
_HARMLESS = re.compile(
    r"[^\W_]+([-'’/][^\W_]+)*|\[?[-+−]?[\d,.]+(e[-+]\d+)?%?\]?(?<!\.)|`[\w.=-]+`|[×±·…]"
)
_WORD_IN_ITS_PUNCTUATION = re.compile(r"([(“\"']*)(.*?)([)”\"'.,:;?]*)")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Shown(Flag):
    """Where a section appears."""

    TERMINAL = auto()
    MARKDOWN = auto()
    DETAILS = auto()  # only its tables, and only on request
    PAGE = auto()
    CSV = auto()
    TEXT = TERMINAL | MARKDOWN
    EVERYWHERE = TEXT | PAGE | CSV


@dataclass(frozen=True)
class Cell:
    text: str
    interval: tuple[str, str] | None = None
    style: Literal["plain", "code", "strong"] = "plain"  # in Markdown

    def __str__(self) -> str:
        return "{} [{}, {}]".format(self.text, *self.interval) if self.interval else self.text


Row = Sequence[Cell | str]


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Row]
    title: str = ""  # in text
    caption: str = ""  # on the page, under the title of its section
    n_worded: int = 1  # The columns after these hold numbers.

    @property
    def headed_rows(self) -> list[list[tuple[str, Cell]]]:
        rows = (
            [each if isinstance(each, Cell) else Cell(each) for each in row] for row in self.rows
        )
        return [list(zip(self.headings, row, strict=True)) for row in rows]


@dataclass(frozen=True)
class CiCase:
    """A rule as a test. An undecided one fails, since a skipped test blocks nothing."""

    name: str
    group: str
    evidence: str
    failure: tuple[str, str] | None = None  # the decision and its reason
    advice: str = ""


@dataclass(frozen=True)
class ReportSection:
    title: str = ""
    sentences: Sequence[str] = ()
    tables: Sequence[TextTable] = ()
    notes: Sequence[str] = ()
    about: str = ""  # the label
    records: Sequence[CsvRow] | None = None  # unrounded, for the CSV in place of the text
    cases: Sequence[CiCase] = ()
    template: str = "sections/section.html"  # or one that extends it, to draw `block`
    block: object = None

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.about})" if self.about else self.title


def select(wanted: Shown, *listed: tuple[Iterable[ReportSection], Shown]) -> list[ReportSection]:
    """Give generators, so that a section is built only if it is wanted."""
    chosen: list[ReportSection] = []
    for sections, shown in listed:
        if shown & wanted == Shown.DETAILS:
            tables = [table for each in sections for table in each.tables if table.rows]
            chosen.append(ReportSection(tables=tables))
        elif shown & wanted:
            chosen += sections
    return chosen


def csv_rows(sections: Iterable[ReportSection]) -> Iterator[CsvRow]:
    for section in sections:
        if section.records is not None:
            yield from section.records
            continue
        for text in (*section.sentences, *section.notes):
            yield {"section": section.heading, "text": text}
        for table in section.tables:
            for row in table.headed_rows:
                cells = {heading: str(cell) for heading, cell in row}
                yield {"section": table.title or section.heading, **cells}


def plain_text(sections: Iterable[ReportSection]) -> str:
    """For a log, where lines are neither wrapped nor aligned."""
    lines: list[str] = []
    for section in sections:
        lines += [section.heading, *section.sentences]
        for table in section.tables:
            rows = [table.headings, *table.rows]
            lines += [table.title, *("".join(f"  {cell}" for cell in row) for row in rows)]
        lines += (f"Note: {note}" for note in section.notes)
    return "\n".join(filter(None, lines))


def markdown(sections: Iterable[ReportSection]) -> str:
    blocks: list[str] = []
    for section in sections:
        blocks += [section.title and f"### {section.heading}", *section.sentences]
        for table in section.tables:
            rows = [[_in_markdown(cell) for _, cell in row] for row in table.headed_rows]
            lines = [table.headings, ["---"] * len(table.headings), *rows]
            blocks.append(table.title and f"#### {table.title}")
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        blocks.append("\n".join(f"- {note}" for note in section.notes))
    return "\n\n".join(filter(None, blocks))


def escaped(section: ReportSection) -> ReportSection:
    """For Markdown, when its sentences hold users' names."""

    def word(found: re.Match[str]) -> str:
        parts = _WORD_IN_ITS_PUNCTUATION.fullmatch(found[0])
        assert parts
        before, core, after = parts.groups()
        is_safe = not core or _HARMLESS.fullmatch(core)
        return found[0] if is_safe else f"{before}{as_code(core)}{after}"

    def text(words: str) -> str:
        return re.sub(r"\S+", word, " ".join(words.split()))

    def cell(given: Cell) -> Cell:
        one_line = " ".join(given.text.split())
        return replace(given, text=one_line if given.style == "code" else text(one_line))

    def table(given: TextTable) -> TextTable:
        rows = [[cell(each) for _, each in row] for row in given.headed_rows]
        return TextTable(list(map(text, given.headings)), rows, text(given.title))

    return ReportSection(
        text(section.heading),
        list(map(text, section.sentences)),
        list(map(table, section.tables)),
        list(map(text, section.notes)),
    )


def junit(suite_name: str, cases: Sequence[CiCase], log: str) -> str:
    from xml.etree import ElementTree

    failures = sum(bool(each.failure) for each in cases)
    counts = {"tests": str(len(cases)), "failures": str(failures), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=suite_name, skipped="0")
    for each in cases:
        case = ElementTree.SubElement(suite, "testcase", name=each.name, classname=each.group)
        if each.failure:
            message = f"{' '.join(each.failure)}: {each.evidence}"
            failure = ElementTree.SubElement(case, "failure", type=each.failure[0], message=message)
            failure.text = each.advice
        ElementTree.SubElement(case, "system-out").text = each.evidence
    ElementTree.SubElement(suite, "system-out").text = log
    ElementTree.indent(root)
    xml = _NOT_XML.sub("?", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}'


def as_code(text: str) -> str:
    """Users' text. Backslashes would not keep a host from making links and mentions of it."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _in_markdown(cell: Cell) -> str:
    styled = {"plain": str(cell), "code": as_code(str(cell)), "strong": f"**{cell}**"}
    return styled[cell.style].replace("|", r"\|")

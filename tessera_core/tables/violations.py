"""Why a file cannot be used. These texts are stored and shown, so they never quote a cell."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tessera_core.remedies import Remedy

MAX_LISTED_VIOLATIONS = 100
_MOST_KINDS_TOLD = 5

_Entry = TypeVar("_Entry")
_Kind = tuple[str, str | None]  # a reason, and its column


@dataclass(frozen=True)
class Violation:
    """One fault. Rows are numbered from 1 at the first data row; blank rows are not counted."""

    row: int | None
    column: str | None
    reason: str
    message: str

    @property
    def kind(self) -> _Kind:
        return self.reason, self.column


class UnusableFile(Exception):
    """A refused file, with its first violations in row order and the count of them all."""

    def __init__(
        self,
        reason: str,
        message: str,
        violations: Sequence[Violation] = (),
        violation_count: int | None = None,
        remedies: Sequence[Remedy] = (),
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.violations = list(violations[:MAX_LISTED_VIOLATIONS])
        self.violation_count = len(violations) if violation_count is None else violation_count
        self.remedies = list(remedies)

    def __str__(self) -> str:
        return self.message


def storable(text: str) -> str:
    """The text without NULs or lone surrogates, which databases and JSON encoders refuse."""
    return text.replace("\0", "?").encode(errors="replace").decode()


def quoted(column: str) -> str:
    """A column's name as messages show it."""
    return f'"{storable(column[:80])}"'


def column_fault(column: str, reason: str, complaint: str) -> UnusableFile:
    """The refusal of a whole column. The complaint continues the sentence 'Column "x" ...'."""
    message = f"Column {quoted(column)} {complaint}"
    return UnusableFile(reason, message, [Violation(None, storable(column), reason, message)])


def unsupported_type(column: str) -> UnusableFile:
    return column_fault(
        column,
        "unsupported_column_type",
        "does not hold plain text, numbers, booleans, dates or timestamps. "
        "Flatten it or convert it to one of those before exporting.",
    )


def worth_listing(entries: Sequence[_Entry], kind: Callable[[_Entry], _Kind]) -> list[_Entry]:
    """The first entries, except that the first of each kind takes the place of a later one."""
    of_reason: dict[str, int] = {}
    of_kind: dict[_Kind, int] = {}
    for place, entry in enumerate(entries):
        of_reason.setdefault(kind(entry)[0], place)
        of_kind.setdefault(kind(entry), place)
    ranked = dict.fromkeys([*of_reason.values(), *of_kind.values(), *range(len(entries))])
    return [entries[place] for place in sorted(list(ranked)[:MAX_LISTED_VIOLATIONS])]


def invalid_rows(
    violations: Sequence[Violation], count: int, remedies: Iterable[Remedy] = ()
) -> UnusableFile:
    """The refusal of a file for faults in its rows. It tells the first of each kind."""
    firsts: dict[_Kind, Violation] = {}
    for each in violations:
        firsts.setdefault(each.kind, each)
    first, *others = list(firsts.values())[:_MOST_KINDS_TOLD]
    faults = "a fault" if count == 1 else f"{count:,} faults, the first"
    sentences = [
        f"The file has {faults} in {_place(first)}. {first.message}",
        *(f"Another is in {_place(each)}. {each.message}" for each in others),
    ]
    distinct: dict[str, Remedy] = {}
    for remedy in remedies:
        distinct.setdefault(repr(remedy.settings), remedy)
    return UnusableFile(
        "invalid_rows", " ".join(sentences), violations, count, list(distinct.values())
    )


def _place(violation: Violation) -> str:
    column = f", column {quoted(violation.column)}" if violation.column else ""
    return f"row {violation.row:,}{column}"

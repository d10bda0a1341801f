"""Ways past a refusal, as data, so that each interface can word them in its own terms."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Remedy:
    """Remedies with the same `file` and `need` are alternatives: one of each gets past a refusal.

    They are stored and shown, so they never hold an entity's id or any other free text of a cell.
    """

    need: str  # what is lacking, such as "timezone"
    words: str  # what it does, in terms that suit every interface: 'Read its times as UTC'
    settings: dict[str, Any]  # column roles, options or request fields; None takes one away
    is_example: bool = False  # only the user knows the value, and must put it in place of this one
    file: str | None = None


def distinct(remedies: Iterable[Remedy]) -> list[Remedy]:
    every = list(remedies)
    return [remedy for place, remedy in enumerate(every) if remedy not in every[:place]]


def as_records(remedies: Iterable[Remedy]) -> list[dict[str, Any]]:
    """As failures and findings store them."""
    return list(map(asdict, distinct(remedies)))


def by_need(remedies: Iterable[Remedy]) -> list[list[Remedy]]:
    """The alternatives for each need."""
    groups: dict[tuple[str | None, str], list[Remedy]] = {}
    for remedy in remedies:
        groups.setdefault((remedy.file, remedy.need), []).append(remedy)
    return list(groups.values())


def remedy_lines(
    remedies: Iterable[Remedy], spell: Callable[[Remedy], Iterable[str]]
) -> Iterator[tuple[str, list[str]]]:
    """Each in words, with the lines to paste that `spell` gives. A repeat is left out."""
    shown = []
    for choices in by_need(remedies):
        spelled = [[f"          {line}" for line in spell(each)] for each in choices]
        if spelled in shown:
            continue
        shown.append(spelled)
        for place, (remedy, lines) in enumerate(zip(choices, spelled, strict=True)):
            example = ", for example" if remedy.is_example else ""
            yield f"{'    or' if place else 'Remedy'}: {remedy.words}{example}:", lines

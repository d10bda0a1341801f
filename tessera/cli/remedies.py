"""Remedies on the terminal, each with the flags that apply it."""

from collections.abc import Callable, Iterable
from typing import Any

from tessera.cli.terminal import say
from tessera_core.remedies import Remedy, by_need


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

"""Every remedy that a bake-off can print, pasted as it is printed or chosen on its page.

Those of `compare`, purges and deliveries are applied in their own tests.
"""

import ast
import re
import sys
from pathlib import Path

import pytest

from tessera_core.remedies import Remedy, by_need
from tessera_flows.bakeoffs.models import Bakeoff
from tests.command import tessera
from tests.manual import ROOT
from tests.meaning.people import FILES
from tests.meaning.troubles import OWN_VALUES, TROUBLES
from tests.pages.member import Member, file

SOURCES = (
    "evaluations",
    "tessera_flows/bakeoffs",
    "comparators",
    "tessera_core/tables",
    "tessera_core/datasets",
)
OF_DELIVERIES = "activity.py"


def offers(ran):
    return set(re.findall(r"^(?:Remedy|    or): (.*?)(?:, for example)?:$", ran.err, re.M | re.S))


def with_remedies(line, choices):
    parts = [each.partition("# and leave out") for each in choices]
    flags, left_out = (" ".join(part[place] for part in parts) for place in (0, 2))
    for example, own in OWN_VALUES.items():
        flags = flags.replace(example, own)
    return tessera(f"{line} {flags} # and leave out {left_out}")


def get_past(line):
    """Tries each choice, and gives the words of them all."""
    refused = tessera(line)
    needs = refused.remedies
    assert refused.code in (2, 3), refused.err
    assert needs, refused.err
    firsts = [choices[0] for choices in needs]
    mended = with_remedies(line, firsts)
    assert (mended.code in (0, 1, 3), mended.remedies) == (True, []), mended.err
    for place, choices in enumerate(needs):
        for choice in choices[1:]:
            # It may be untrue of these files, and so meet another refusal.
            ran = with_remedies(line, [*firsts[:place], choice, *firsts[place + 1 :]])
            assert ran.code != 5, ran.err
            assert choices not in ran.remedies, ran.err
    return {" ".join(each.split()) for each in offers(refused)}


def places_that_make_remedies():
    """Each with its words, where those are written out."""
    for path in (each for source in SOURCES for each in (ROOT / source).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            is_made = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Remedy"
            if is_made and node.args and path.name != OF_DELIVERIES:
                yield (str(path), node.lineno), node.args[1]


@pytest.mark.slow
def test_every_remedy_gets_past_its_refusal(subtests, monkeypatch):
    made, printed, make = {}, set(), Remedy.__init__

    def note_where(self, *args, **named):
        make(self, *args, **named)
        caller = sys._getframe(1)
        made.setdefault((caller.f_code.co_filename, caller.f_lineno), set()).add(self.words)

    monkeypatch.setattr(Remedy, "__init__", note_where)
    for name, write in TROUBLES.items():
        with subtests.test(name):
            printed |= get_past(write())

    def was_printed(place, words):
        if place in made:
            return bool(made[place] & printed)
        # It was made on import, so its words are known by how they begin.
        start = words.values[0] if isinstance(words, ast.JoinedStr) else words
        return any(each.startswith(getattr(start, "value", "?")) for each in printed)

    assert [each[0] for each in places_that_make_remedies() if not was_printed(*each)] == []


@pytest.mark.parametrize(
    "name",
    [
        *("day or month", "a count", "thousands", "two classes", "two scores"),
        *("no times in one file", "only those picked", "backwards", "late rows at the end"),
        *("a history that runs on", "scored today for past targets", "a hold-out"),
        "scores that begin later",
    ],
)
@pytest.mark.slow
def test_a_remedy_that_is_chosen_on_the_page_is_filled_in(name):
    assert TROUBLES[name]().strip() == FILES
    ana = Member("ana")
    names = {"labels": "labels.csv", "model": "new.csv", "comparator": "old.csv"}
    files = {part: file(Path(each).read_bytes(), each) for part, each in names.items()}
    ana.send("bakeoffs/new", **files)
    ana.send()
    page = ana.wait()
    remedies = Bakeoff.objects.get().remedies
    assert all(each.words.replace("'", "") in page.replace("'", "") for each in remedies)
    firsts = (remedies.index(choices[0]) for choices in by_need(remedies))
    chosen = "".join(f"&remedy{each}={each}" for each in firsts)
    ana.send(f"bakeoffs/columns?like={ana.record_id}{chosen}")
    assert "The files are ready" in ana.wait()

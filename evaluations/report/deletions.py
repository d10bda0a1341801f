"""A report holds no entity's row, but its slice values and classes are cells, and could be ids.

A report never changes. So one that names a deleted entity joins that deletion, for review.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from django.db.models import Q

from evaluations.models import Run
from tessera_core.entities.crypto import tombstone_digests
from tessera_core.entities.holders import Holder, Order
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.reviews import announce
from tessera_core.entities.scope import IdKind
from tessera_core.entities.spelling import as_series, canonical
from tessera_core.entities.tombstones import (
    deleted_digests,
    deletions_of,
    search_by_hash,
    tombstones,
)
from tessera_core.projects.access import Actor
from tessera_core.tables.cutting.outcome import NAMED_BY_OTHER_ROWS
from tessera_core.tables.layout import Limits

_CELL = re.compile(r'"(?:value|class)":("(?:[^"\\]|\\.)*")')
_HAS_CELLS = Q(report_json__contains='"value":"') | Q(report_json__contains='"class":"')
_NO_ARCHIVES = Limits(max_rows=0, max_columns=0, max_decoded_bytes=0)
_LONGEST_COMMON_WORD = 4  # The 5 of "5 or more" is nobody.


class ReportsHolder(Holder):
    """Whatever the entity's type: a customer's row may name its account's owner."""

    naming_reason = NAMED_BY_OTHER_ROWS
    kinds = (IdKind(None, ()),)

    def __init__(self, environment_id: str) -> None:
        super().__init__("reports")
        self._environment_id = environment_id

    @cached_property
    def _runs_by_cells(self) -> dict[frozenset[str], list[str]]:
        runs = defaultdict(list)
        for run_id, text in _reports(self._environment_id):
            runs[_cells(text)].append(run_id)
        return runs

    def records_naming(self, ids: list[str]) -> list[str]:
        digests = set(tombstone_digests(self._environment_id, ids))
        return [
            run_id
            for cells, run_ids in self._runs_by_cells.items()
            if _named(digests, self._environment_id, cells)
            for run_id in run_ids
        ]

    def erase(self, order: Order) -> None:
        """A report never changes."""


def flag_if_it_names_the_deleted(run: Run, report_json: str) -> None:
    """For a new report, in the transaction that stores it. Other entities' rows outlive theirs."""
    environment_id = run.environment_id
    cells = _cells(report_json)
    if not (cells and (digests := deleted_digests(environment_id, None))):
        return
    spelled = _named(digests, environment_id, cells)
    named = tombstone_digests(environment_id, [*spelled, *canonical(as_series(spelled))])
    deletions = deletions_of(environment_id, None).order_by("turn")
    for tombstone in tombstones(environment_id, None).filter(digest__in=named):
        deletion = tombstone.deletion or deletions.filter(entity_type=tombstone.entity_type)[0]
        if _flag(deletion, run.id):
            Actor.automatic(run.environment).audit("deletion.needs_review", deletion.id)
            if not _has_flagged_sibling(deletion, run):
                announce(deletions.filter(id=deletion.id), "later_report")


def _has_flagged_sibling(deletion: Deletion, run: Run) -> bool:
    """Whether another report of its leaderboard has told of the same."""
    flagged = deletion.parts.exclude(subject_id=run.id).values("subject_id")
    siblings = type(run)._default_manager.filter(id__in=flagged, candidate_ids=run.candidate_ids)
    return bool(run.candidate_ids) and siblings.exists()


def _reports(environment_id: str) -> Iterator[tuple[str, str]]:
    for kind in Run.__subclasses__():
        runs = kind._default_manager.filter(_HAS_CELLS, environment=environment_id)
        yield from runs.values_list("id", "report_json").iterator(chunk_size=50)


def _cells(report_json: str) -> frozenset[str]:
    return frozenset(map(json.loads, set(_CELL.findall(report_json))))


def _named(digests: set[str], environment_id: str, cells: frozenset[str]) -> list[str]:
    lines = "".join(f"\n{cell}" for cell in cells).encode()
    found = search_by_hash(lines, digests, environment_id, _NO_ARCHIVES).ids
    return [each for each in found if each in cells or len(each) > _LONGEST_COMMON_WORD]


def _flag(deletion: Deletion, run_id: str) -> bool:
    """Whether it is news."""
    _, created = Part.objects.get_or_create(
        environment=deletion.environment,
        deletion=deletion,
        subject_id=run_id,
        status=Progress.COMPLETED,
        outcome=Part.Outcome.KEPT,
        review_reason=NAMED_BY_OTHER_ROWS,
    )
    return created

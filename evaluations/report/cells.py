"""A report holds no entity's row, but its slice values and classes are cells, and could be ids.

A report never changes. So one that names a deleted entity joins that deletion, for review.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from django.db import transaction
from django.db.models import Q

from evaluations.models import Run
from foundation.entities.models import Deletion, Part, Progress
from foundation.entities.secrecy import tombstone_digests
from foundation.entities.sifting import sift
from foundation.entities.tombstones import deleted_digests, tombstones
from foundation.entities.turns import in_its_turn
from foundation.jobs.runner import Attempt
from foundation.projects.access import Actor
from foundation.tables.cutting.outcome import NAMED_BY_OTHER_ROWS
from foundation.tables.layout import Limits

_CELL = re.compile(r'"(?:value|class)":("(?:[^"\\]|\\.)*")')
_HAS_CELLS = Q(report_json__contains='"value":"') | Q(report_json__contains='"class":"')
_NO_ARCHIVES = Limits(max_rows=0, max_columns=0, max_decoded_bytes=0)
_LONGEST_COMMON_WORD = 4  # The 5 of "5 or more" is nobody.


@in_its_turn
def flag_reports(part: Part, ids: list[str], attempt: Attempt) -> None:
    """Whatever the entity's type: a customer's row may name its account's owner."""
    environment_id = part.environment_id
    digests = set(tombstone_digests(environment_id, ids))
    named_in: Callable[[frozenset[str]], list[str]] = cache(
        partial(_named, digests, environment_id)
    )
    naming = [run_id for run_id, text in _reports(environment_id) if named_in(_cells(text))]
    with transaction.atomic():
        attempt.succeed(status=Progress.COMPLETED, outcome=Part.Outcome.UNTOUCHED)
        for run_id in naming:
            _flag(part.deletion, run_id)


def flag_if_it_names_the_deleted(run: Run, report_json: str) -> None:
    """For a new report, in the transaction that stores it. Other entities' rows outlive theirs."""
    environment_id = run.environment_id
    cells = _cells(report_json)
    if not (cells and (digests := deleted_digests(environment_id, None))):
        return
    named = tombstone_digests(environment_id, _named(digests, environment_id, cells))
    deletions = Deletion.objects.filter(environment=environment_id).order_by("turn")
    for tombstone in tombstones(environment_id, None).filter(digest__in=named):
        deletion = tombstone.deletion or deletions.filter(entity_type=tombstone.entity_type)[0]
        if _flag(deletion, run.id):
            Actor.automatic(run.environment).audit("deletion.needs_review", deletion.id)


def _reports(environment_id: str) -> Iterator[tuple[str, str]]:
    for kind in Run.__subclasses__():
        runs = kind._default_manager.filter(_HAS_CELLS, environment=environment_id)
        yield from runs.values_list("id", "report_json").iterator(chunk_size=50)


def _cells(report_json: str) -> frozenset[str]:
    return frozenset(map(json.loads, set(_CELL.findall(report_json))))


def _named(digests: set[str], environment_id: str, cells: frozenset[str]) -> list[str]:
    lines = "".join(f"\n{cell}" for cell in cells).encode()
    found = sift(lines, digests, environment_id, _NO_ARCHIVES).ids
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

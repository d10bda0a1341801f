"""Taking records out of lists and bringing them back. Nothing else about them changes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.projects.access import Actor
from tessera_core.projects.archivable import Archivable, Lineage, kind_of, kinds
from tessera_core.projects.models import Role

_IDS_PER_QUERY = 500


@transaction.atomic
def archive(
    actor: Actor,
    record_ids: Sequence[str] = (),
    *,
    older_than_days: int | None = None,
    with_inputs: bool = False,
) -> list[str]:
    """Returns the ids that were not archived before.

    What is named is always archived. An input or an old record is left while anything needs it.
    """
    actor.require(Role.ANALYST)
    require_one_choice(record_ids, older_than_days, "older_than_days")
    chosen = require_records(actor, record_ids)
    if with_inputs or older_than_days is not None:
        lineage = Lineage(actor.environment.id)
        old = () if older_than_days is None else _older(lineage, days_ago(older_than_days))
        chosen |= _needed_by_no_other(lineage, {*lineage.below(chosen), *old}, named=chosen)
    return _mark(actor, chosen, timezone.now())


@transaction.atomic
def unarchive(actor: Actor, record_ids: Sequence[str], *, with_inputs: bool = False) -> list[str]:
    """Returns the ids that were archived before. Purged files do not come back."""
    actor.require(Role.ANALYST)
    chosen = require_records(actor, record_ids)
    return _mark(
        actor, Lineage(actor.environment.id).below(chosen) if with_inputs else chosen, None
    )


def bring_back(actor: Actor, record: Archivable) -> None:
    """For a request that an archived record answers: whoever asked expects to see it."""
    if record.archived_at:
        unarchive(actor, [record.id])
        record.refresh_from_db(fields=["archived_at", "purged_at"])


def reuse(actor: Actor, record: Archivable) -> bool:
    """Whether the record still has its files. If so, it is brought back."""
    if not record.purged_at:
        bring_back(actor, record)
    return not record.purged_at


def require_unpurged(record: Archivable) -> None:
    """In a transaction, it also makes a purge of the record wait, and so see the new use."""
    if record.archived_at and transaction.get_connection().in_atomic_block:
        row = type(record)._default_manager.filter(id=record.id).select_for_update(no_key=True)
        record.purged_at = row.get().purged_at
    if record.purged_at:
        noun = noun_of(type(record))
        raise FailedPrecondition(
            "files_purged",
            f"The stored files of the {noun} {record.id} were purged on "
            f"{record.purged_at:%Y-%m-%d}. Make a new {noun} from the original files.",
            id=record.id,
        )


def require_one_choice(record_ids: Sequence[str], days: int | None, name_of_days: str) -> None:
    if bool(record_ids) == (days is not None):
        raise InvalidArgument(
            "invalid_value", f"Give either `record_ids` or `{name_of_days}`, and not both."
        )


def require_records(actor: Actor, record_ids: Collection[str]) -> set[str]:
    """The ids, once each is seen to be of the actor's environment."""
    found = {each for rows in rows_of(record_ids) for each in _ids(actor.visible(rows))}
    for record_id in record_ids:
        if record_id not in found:
            actor.get(kind_of(record_id)._default_manager.all(), record_id)
    return set(record_ids)


def rows_of(record_ids: Iterable[str]) -> Iterator[QuerySet[Any]]:
    """Records of any kinds, in queries of a size that every database takes."""
    by_prefix = defaultdict(list)
    for record_id in sorted(record_ids):
        by_prefix[record_id.partition("_")[0]].append(record_id)
    for prefix, kind in kinds().items():
        rest = iter(by_prefix[prefix])
        while batch := list(islice(rest, _IDS_PER_QUERY)):
            yield kind._default_manager.filter(id__in=batch)


def noun_of(kind: type[Archivable]) -> str:
    return str(kind._meta.verbose_name)


def days_ago(days: int) -> datetime:
    return timezone.now() - timedelta(days=days)


def _older(lineage: Lineage, cutoff: datetime) -> Iterator[str]:
    """A source is as young as its newest file."""
    for record_id in lineage.nodes:
        parts = (link.held for link in lineage.links.get(record_id, ()) if link.is_owned)
        if all(lineage.nodes[each].created_at <= cutoff for each in (record_id, *parts)):
            yield record_id


def _needed_by_no_other(lineage: Lineage, offered: set[str], *, named: set[str]) -> set[str]:
    stays = {each for each, node in lineage.nodes.items() if not node.archived_at} - named
    holders = stays & {*(stays - offered), *lineage.promoted, *lineage.running}
    needed = lineage.below(holders, lambda link: not link.is_loose and link.held in stays)
    return offered - needed.keys()


def _mark(actor: Actor, record_ids: Iterable[str], archived_at: datetime | None) -> list[str]:
    changed: list[str] = []
    for rows in rows_of(record_ids):
        due = rows.filter(archived_at__isnull=archived_at is not None)
        found = _ids(due.select_for_update(no_key=True).order_by("id"))
        rows.filter(id__in=found).update(archived_at=archived_at)
        action = f"{rows.model._meta.model_name}.{'archived' if archived_at else 'unarchived'}"
        for record_id in found:
            actor.audit(action, record_id)
        changed += found
    return changed


def _ids(rows: QuerySet[Any]) -> list[str]:
    return list(rows.values_list("id", flat=True))

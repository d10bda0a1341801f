"""Records that can be archived, and how each kind says what it stands on."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

from django.apps import apps
from django.db import models

from tessera_core.errors import NotFound
from tessera_core.projects.models import ScopedRecord


class Standing(Enum):
    """What a record asks of its inputs while it is not archived."""

    INPUT = auto()  # It can be used again, so they must stay.
    REPORT = auto()  # It outlives them, but can then no longer be computed again.
    REQUEST = auto()  # Nothing, once its job has ended.
    PART = auto()  # Nothing: it is purged with the records that own it.


class Link(NamedTuple):
    holder: str
    held: str
    is_owned: bool = False
    is_loose: bool = False  # The holder needs it only while the holder's job runs.


class Archivable(ScopedRecord):
    standing: ClassVar[Standing] = Standing.INPUT
    # Lookups that give an id, or a list of them: of its inputs, and of those that are its parts.
    stands_on: ClassVar[tuple[str, ...]] = ()
    owns: ClassVar[tuple[str, ...]] = ()

    archived_at = models.DateTimeField(null=True, blank=True)
    # When its stored files were purged or, for a report, those of an input.
    purged_at = models.DateTimeField(null=True, blank=True)

    class Meta(ScopedRecord.Meta):
        abstract = True

    @classmethod
    def links(cls, records: models.QuerySet[Any]) -> Iterator[Link]:
        """Of all the records of this kind in one environment."""
        yield from links_by(records, cls.stands_on)
        yield from links_by(records, cls.owns, is_owned=True)

    @classmethod
    def promoted_among(cls, records: models.QuerySet[Any]) -> Iterable[str]:
        """The ids of those that are in use even when they are archived."""
        return ()


def links_by(records: models.QuerySet[Any], lookups: Iterable[str], **how: bool) -> Iterator[Link]:
    for lookup in lookups:
        for holder, held in records.values_list("id", lookup):
            for each in held if isinstance(held, list) else filter(None, [held]):
                yield Link(holder, each, **how)


def kinds() -> dict[str, type[Archivable]]:
    """By the prefix of their ids."""
    found = (each for each in apps.get_models() if issubclass(each, Archivable))
    return {each.id_prefix: each for each in found if hasattr(each, "id_prefix")}


def kind_of(record_id: str) -> type[Archivable]:
    if kind := kinds().get(record_id.partition("_")[0]):
        return kind
    raise NotFound("record_not_found", f"No record that can be archived has the id {record_id}.")


def listed(records: models.QuerySet[Any], archived: str = "false") -> models.QuerySet[Any]:
    """What a list shows. `archived` is `false`, `true` or `all`."""
    if not issubclass(records.model, Archivable):
        return records.none() if archived == "true" else records
    return records if archived == "all" else records.filter(archived_at__isnull=archived != "true")

"""Records that can be archived, and what each stands on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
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


class Node(NamedTuple):
    kind: type[Archivable]
    created_at: datetime
    archived_at: datetime | None
    purged_at: datetime | None


class Lineage:
    """Which of an environment's records stand on which."""

    def __init__(self, environment_id: str) -> None:
        self.nodes: dict[str, Node] = {}
        self.running: list[str] = []
        self.promoted: list[str] = []
        self.links: dict[str, list[Link]] = defaultdict(list)  # By holder.
        links: list[Link] = []
        for kind in kinds().values():
            records: Any = kind._default_manager.filter(environment=environment_id)
            for record_id, *times in records.values_list("id", *Node._fields[1:]):
                self.nodes[record_id] = Node(kind, *times)
            if hasattr(kind, "job"):
                unfinished = records.filter(job__state__in=["queued", "running"])
                self.running += unfinished.values_list("id", flat=True)
            self.promoted += kind.promoted_among(records)
            links += kind.links(records)
        for link in links:
            if link.holder in self.nodes and link.held in self.nodes:  # Or it has only just come.
                is_part = self.nodes[link.held].kind.standing == Standing.PART
                self.links[link.holder].append(link._replace(is_owned=link.is_owned and is_part))

    def below(
        self, starts: Iterable[str], follows: Callable[[Link], bool] = lambda link: True
    ) -> dict[str, str]:
        """These records and all that they stand on, each with a start that leads to it."""
        reached = {each: each for each in starts if each in self.nodes}
        queue = list(reached)
        for holder in queue:
            for link in self.links.get(holder, ()):
                if link.held not in reached and follows(link):
                    reached[link.held] = reached[holder]
                    queue.append(link.held)
        return reached

"""Which of an environment's records stand on which."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from tessera_core.projects.archivable import Archivable, Link, Standing, kinds


class Node(NamedTuple):
    kind: type[Archivable]
    created_at: datetime
    archived_at: datetime | None
    purged_at: datetime | None


class Lineage:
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
